"""Draw places in proportion to their weights, in NumPy or in JAX."""

from types import ModuleType

from jaxtyping import Array, Float, Int

_BRANCHES = 16


def draw_in_proportion(
    weights: Float[Array, " places"], share: Float[Array, " batch"], xp: ModuleType
) -> Int[Array, " batch"]:
    """Return where each `share`, in [0, 1), of the total weight lies. That is never at a weight of 0, unless all are.

    It descends a tree of sums. The tree is built anew, in one quick pass, so the weights are all there is to store.
    """
    levels = []
    while len(weights) > 1:
        if missing := -len(weights) % _BRANCHES:
            weights = xp.concatenate([weights, xp.zeros(missing, weights.dtype)])
        levels.append(weights.reshape(-1, _BRANCHES))
        weights = xp.einsum("ij->i", levels[-1])
    place, rest, each = xp.zeros(len(share), "int32"), share * weights[0], xp.arange(len(share))
    for level in reversed(levels):
        branches = level.take(place, 0)
        before = xp.cumsum(branches, 1) - branches
        # Taking the last branch that begins in time and has any weight makes rounding harmless.
        branch = _BRANCHES - 1 - ((before <= rest[:, None]) & (branches > 0))[:, ::-1].argmax(1)
        place, rest = place * _BRANCHES + branch * (weights[0] > 0), xp.maximum(rest - before[each, branch], 0)
    return place

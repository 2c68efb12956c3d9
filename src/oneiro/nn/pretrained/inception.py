"""The Inception-v3 of 2015-12-05 that defines FID, in the names of pytorch-fid. Its pooling is not torchvision's."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax.nn import relu
from jaxtyping import Array, Float

from oneiro.nn.conv import Planes, swap_layout
from oneiro.nn.pretrained.layers import Pictures, Weights, average_pool, batch_norm, conv, max_pool, resized


def features(weights: Weights, pictures: Pictures) -> Float[Array, "batch 2048"]:
    x = _unit(weights, "Conv2d_1a_3x3", swap_layout(2 * resized(pictures, 299) - 1), 2, 0)
    x = max_pool(_unit(weights, "Conv2d_2b_3x3", _unit(weights, "Conv2d_2a_3x3", x, 1, 0)), 3, 2)
    x = max_pool(_unit(weights, "Conv2d_4a_3x3", _unit(weights, "Conv2d_3b_1x1", x), 1, 0), 3, 2)
    for name in ("5b", "5c", "5d"):
        x = _mix(weights, name, x, {"5x5": 2, "3x3dbl": 3})
    x = _halve(weights, "6a", x, {"3x3": 1, "3x3dbl": 3})
    for name in ("6b", "6c", "6d", "6e"):
        x = _mix(weights, name, x, {"7x7": 3, "7x7dbl": 5})
    x = _halve(weights, "7a", x, {"3x3": 2, "7x7x3": 4})
    x = _mix(weights, "7b", x, {"3x3": 2, "3x3dbl": 3})
    x = _mix(weights, "7c", x, {"3x3": 2, "3x3dbl": 3}, partial(max_pool, size=3, stride=1, margin=1))
    return x.mean((1, 2)).T


def _mix(
    weights: Weights, name: str, x: Planes, depths: dict[str, int], pool: Callable[[Planes], Planes] = average_pool
) -> Planes:
    branches = [_branch(weights, f"Mixed_{name}.branch{key}", x, n) for key, n in ({"1x1": 1} | depths).items()]
    return jnp.concatenate([*branches, _unit(weights, f"Mixed_{name}.branch_pool", pool(x))])


def _halve(weights: Weights, name: str, x: Planes, depths: dict[str, int]) -> Planes:
    branches = [_branch(weights, f"Mixed_{name}.branch{key}", x, n, halves=True) for key, n in depths.items()]
    return jnp.concatenate([*branches, max_pool(x, 3, 2)])


def _branch(weights: Weights, name: str, x: Planes, depth: int, *, halves: bool = False) -> Planes:
    for index in range(1, depth):
        x = _unit(weights, f"{name}_{index}", x)
    last = f"{name}_{depth}" if depth > 1 else name
    if f"{last}a.conv.weight" in weights:  # It forks into a row and a column.
        return jnp.concatenate([_unit(weights, last + fork, x) for fork in "ab"])
    return _unit(weights, last, x, 2, 0) if halves else _unit(weights, last, x)


def _unit(weights: Weights, name: str, x: Planes, stride: int = 1, margin: int | None = None) -> Planes:
    return relu(batch_norm(weights, f"{name}.bn", conv(weights, f"{name}.conv", x, stride, margin), 1e-3))

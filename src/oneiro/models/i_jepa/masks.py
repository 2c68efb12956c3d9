"""Multi-block masks, in arrays of fixed shapes and without a loop."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from oneiro.core.errors import OneiroError

Range = tuple[float, float]
_TRIES, _POINTS = 8, 16


class Patches(NamedTuple):
    """Some patches, by their numbers in row order. There may be more slots than patches."""

    places: Int[Array, "*batch slots"]
    filled: Bool[Array, "*batch slots"]


class Masks(NamedTuple):
    context: Patches
    """Shaped (batch, slots)."""
    targets: Patches
    """Shaped (batch, blocks, slots)."""


@dataclass(frozen=True, kw_only=True)
class Masking:
    """How a grid is masked. The fields after `grid` are I-JEPA's settings of the same names."""

    grid: tuple[int, int]
    target_blocks: int
    target_area: Range
    target_aspect: Range
    context_area: Range
    context_limits: Range

    def __post_init__(self) -> None:
        """Refuse settings under which the largest targets leave too little of the smallest context."""
        described, patches = "a grid of {} × {} patches".format(*self.grid), math.prod(self.grid)
        if self.target_area[0] * patches < 1:
            raise OneiroError(
                f"on {described}, an algo.target_area of {self.target_area[0]:g} is less than one patch",
                "lower algo.patch_size, or raise algo.target_area",
            )
        pairs = itertools.product(np.unique(self.context_sides, axis=0), np.unique(self.target_sides, axis=0))
        left = min(self._left_of(context, target) for context, target in pairs)
        if left < self.fewest:
            raise OneiroError(
                f"on {described}, {self.target_blocks} target blocks can leave about {max(left, 0):.1f} as context, "
                f"and algo.context_limits asks for at least {self.fewest}",
                "lower algo.target_blocks, algo.target_area or the first of algo.context_limits, or raise "
                "algo.context_area",
            )

    @property
    def target_sides(self) -> Int[np.ndarray, "choices 2"]:
        return block_sides(self.grid, self.target_area, self.target_aspect)

    @property
    def context_sides(self) -> Int[np.ndarray, "choices 2"]:
        return block_sides(self.grid, self.context_area, (1, 1))

    @property
    def fewest(self) -> int:
        return max(1, round(self.context_limits[0] * math.prod(self.grid)))

    @property
    def context_slots(self) -> int:
        return max(1, round(self.context_limits[1] * math.prod(self.grid)))

    @property
    def target_slots(self) -> int:
        return int(self.target_sides.prod(1).max())

    def draw(self, key: Array, batch: int) -> Masks:
        layouts = _TRIES * (self.target_blocks + 1) * 2
        numbers = jax.random.uniform(key, (batch, 2 + layouts + math.prod(self.grid)))
        sizes, corners, order = jnp.split(numbers, [2, 2 + layouts], 1)
        return jax.vmap(self._one)(sizes, corners.reshape(batch, _TRIES, -1, 2), order)

    def _one(self, sizes: Array, corners: Array, order: Array) -> Masks:
        """Make one picture's masks from uniform numbers. Block 0 is the context."""
        context, target = (
            jnp.asarray(sides)[(number * len(sides)).astype(int)]
            for sides, number in zip((self.context_sides, self.target_sides), sizes, strict=True)
        )
        sides = jnp.stack([context, *[target] * self.target_blocks])
        # The final try lays all targets on one spot, which is known to leave enough.
        corners = corners.at[-1, 1:].set(corners[-1, 1])
        corners = (corners * (np.array(self.grid) - sides + 1)).astype(int)
        cells = np.stack(np.divmod(np.arange(math.prod(self.grid)), self.grid[1]), -1)
        covered = ((cells >= corners[:, :, None]) & (cells < (corners + sides)[:, :, None])).all(-1)
        left = covered[:, 0] & ~covered[:, 1:].any(1)
        chosen = jnp.argmax(left.sum(1) >= self.fewest)

        ranks, kept = jax.lax.top_k(jnp.where(left[chosen], order, -1), self.context_slots)
        slot = jnp.arange(self.target_slots)
        filled = jnp.broadcast_to(slot < target.prod(), (self.target_blocks, len(slot)))
        inside = jnp.stack(jnp.divmod(slot % target.prod(), target[1]), -1)
        row, column = jnp.moveaxis(corners[chosen, 1:, None] + inside, -1, 0)
        return Masks(Patches(kept, ranks >= 0), Patches(row * self.grid[1] + column, filled))

    def _left_of(self, context: np.ndarray, target: np.ndarray) -> float:
        """Return how many patches of the context lie in no target: on average, or at worst in the final try."""
        average = (self._cover(context) * (1 - self._cover(target)) ** self.target_blocks).sum()
        return min(average, context.prod() - target.prod())

    def _cover(self, sides: np.ndarray) -> np.ndarray:
        """Return the probability that a block covers each patch."""
        starts = np.array(self.grid) - sides + 1
        return np.outer(*(np.convolve(np.ones(n) / n, np.ones(side)) for n, side in zip(starts, sides, strict=True)))


def block_sides(grid: tuple[int, int], area: Range, aspect: Range) -> Int[np.ndarray, "choices 2"]:
    """Return equally likely heights and widths, for evenly spread areas and ratios of height to width.

    A ratio of 1 is the grid's own shape.
    """
    shares, ratios = np.meshgrid(
        *(low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS for low, high in (area, aspect))
    )
    patches, ratios = np.floor(shares * math.prod(grid)).ravel(), ratios.ravel() * grid[0] / grid[1]
    return np.rint(np.sqrt([patches * ratios, patches / ratios])).T.clip(1, grid).astype(np.int32)

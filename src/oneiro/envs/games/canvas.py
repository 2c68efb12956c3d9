"""Draw smooth-edged shapes in a square world, at any number of pixels."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box
from jaxtyping import Array, ArrayLike, Float, UInt8

from oneiro.core.errors import OneiroError

Colour = tuple[int, int, int]
Coverage = Float[Array, "size size"]
"""How much of each pixel a shape covers, from 0 to 1."""

NIGHT, DUSK, SLATE = (16, 18, 40), (44, 34, 78), (104, 112, 164)
GOLD, TEAL, CORAL, SNOW = (255, 204, 77), (72, 214, 200), (250, 106, 110), (240, 242, 255)


@dataclass(frozen=True)
class Canvas:
    """Coordinates count cells from the top left; whole numbers are the cells' centres."""

    size: int
    cells: int

    def __post_init__(self) -> None:
        if type(self.size) is not int or not 16 <= self.size <= 64:
            raise OneiroError(f"a game cannot be drawn at size {self.size!r}", "choose a whole number from 16 to 64")

    @property
    def space(self) -> Box:
        return Box(0, 255, (self.size, self.size, 3), np.uint8)

    def box(self, x: ArrayLike, y: ArrayLike, width: float, height: float, radius: float = 0.0) -> Coverage:
        """A rectangle about (x, y), with its corners rounded by `radius`."""
        across = jnp.abs(self._centres - x)[None, :] - (width / 2 - radius)
        down = jnp.abs(self._centres - y)[:, None] - (height / 2 - radius)
        outside = jnp.sqrt(jnp.maximum(across, 0) ** 2 + jnp.maximum(down, 0) ** 2)
        distance = outside + jnp.minimum(jnp.maximum(across, down), 0) - radius
        return jnp.clip(0.5 - distance * self.size / self.cells, 0, 1)

    def disc(self, x: ArrayLike, y: ArrayLike, radius: float) -> Coverage:
        return self.box(x, y, 2 * radius, 2 * radius, radius)

    def tiles(self, present: Array, *, top: int = 0, width: int = 1, gap: float = 0.0) -> Coverage:
        """A grid of rectangles, each one cell high and `width` wide, from row `top` down."""
        rows = self._overlap(top + np.arange(present.shape[0]), 1 - gap)
        columns = self._overlap(width * np.arange(present.shape[1]) + (width - 1) / 2, width - gap)
        return rows @ present.astype(jnp.float32) @ columns.T

    def paint(self, *layers: tuple[Coverage, Colour], sky: Colour = DUSK) -> UInt8[Array, "size size 3"]:
        """Lay shapes, the first lowest, over a background that fades from night at the top to `sky`."""
        picture = jnp.asarray(np.linspace(NIGHT, sky, self.size, dtype=np.float32)[:, None])
        for coverage, colour in layers:
            picture = picture + coverage[..., None] * (np.array(colour, np.float32) - picture)
        return jnp.rint(picture).astype(jnp.uint8)

    @property
    def _centres(self) -> np.ndarray:
        return ((np.arange(self.size) + 0.5) * self.cells / self.size - 0.5).astype(np.float32)

    def _overlap(self, middles: np.ndarray, length: float) -> np.ndarray:
        """Return the share of each pixel that lies within each interval."""
        pixel = self.cells / self.size
        shared = (pixel + length) / 2 - np.abs(self._centres[:, None] - middles)
        return (np.clip(shared, 0, min(pixel, length)) / pixel).astype(np.float32)

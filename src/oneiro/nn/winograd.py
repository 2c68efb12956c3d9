"""A 3 × 3 convolution as 36 products on tiles of 4 × 4 pixels, with a quarter of the multiplications.

It is F(4 × 4, 3 × 3) of Lavin and Gray (2016), and pays on a CPU for large float32 images of many channels.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Images = Float[Array, "batch height width channels"]
Tiles = Float[Array, "36 tiles channels"]

TILE = 4
_POINTS = np.array([0, 1, -1, 2, -2])


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_KERNEL, _OUTPUT, _INPUT = _evaluation(3).astype(np.float32), _evaluation(TILE), np.linalg.inv(_evaluation(6)).T


@jax.custom_vjp
def convolve_in_tiles(x: Images, weight: Float[Array, "3 3 inputs outputs"]) -> Images:
    """Keep the image's size, whose sides must be multiples of `TILE`."""
    batch, height, width, _ = x.shape
    kernel = (np.kron(_KERNEL, _KERNEL) @ weight.reshape(9, -1)).reshape(36, *weight.shape[2:])
    products = (_input_tiles(x) @ kernel).reshape(6, 6, batch, height // TILE, width // TILE, -1)
    rows = _mixed(_OUTPUT.T, list(products), 3)
    return _mixed(_OUTPUT.T, list(rows), 4).reshape(batch, height, width, -1)


def _gradients(inputs: tuple[Images, Array], outer: Images) -> tuple[Images, Array]:
    x, weight = inputs
    of_kernel = _input_tiles(x).mT @ _tiles(_OUTPUT, outer)
    of_weight = (np.kron(_KERNEL, _KERNEL).T @ of_kernel.reshape(36, -1)).reshape(weight.shape)
    return convolve_in_tiles(outer, weight[::-1, ::-1].swapaxes(2, 3)), of_weight


convolve_in_tiles.defvjp(lambda *inputs: (convolve_in_tiles(*inputs), inputs), _gradients)


def _input_tiles(x: Images) -> Tiles:
    return _tiles(_INPUT, jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))


def _tiles(matrix: np.ndarray, x: Images) -> Tiles:
    """Transform both sides of the squares that begin at every fourth pixel."""
    side = matrix.shape[1]
    rows = _mixed(matrix, [x[:, i : x.shape[1] - side + i + 1 : TILE] for i in range(side)], 0)
    both = _mixed(matrix, [rows[..., j : x.shape[2] - side + j + 1 : TILE, :] for j in range(side)], 1)
    return both.reshape(36, -1, x.shape[-1])


def _mixed(matrix: np.ndarray, parts: list[Array], axis: int) -> Array:
    """Return the sums of the parts that the matrix's rows weigh, along a new axis."""
    sums = [sum(np.float32(c) * x for c, x in zip(row, parts, strict=True) if abs(c) > 1e-9) for row in matrix]
    # Fused into the next transform, each sum would be computed several times.
    return jax.lax.optimization_barrier(jnp.stack(sums, axis))

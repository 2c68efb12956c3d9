"""`Conv` on images whose channels come last, which is the quicker layout from about 32 channels up.

XLA's CPU backend has one fast convolution, and inside a loop it rewrites no other into that form. So the gradients
here are written as that convolution and as a matrix product.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from oneiro.nn.conv import Conv
from oneiro.nn.winograd import TILE, convolve_in_tiles

Images = Float[Array, "batch height width channels"]

_FEWEST_TILED_PIXELS, _FEWEST_TILED_CHANNELS = 32 * 32, 64


def convolve(conv: Conv, x: Images) -> Images:
    """Apply a padded convolution of odd size, whose stride divides the sides."""
    weight, stride, margin = conv.weight.astype(x.dtype), conv.stride, conv.margin
    if len(weight) == stride == 1:
        result = x @ weight[0, 0]
    elif jax.default_backend() != "cpu":
        result = _natively(x, weight, (margin, margin), stride)
    elif len(weight) == 3 and stride == 1 and _suits_tiles(x, weight):
        result = convolve_in_tiles(x, weight)
    else:
        # With each stride × stride block as one pixel, the stride is 1.
        before, after = -(-margin // stride), margin // stride
        edges = (before * stride - margin, (after + 1) * stride - margin - 1)
        blocks = fold(jnp.pad(weight, (edges, edges, (0, 0), (0, 0))).transpose(3, 0, 1, 2), stride)
        result = _slide(fold(x, stride), blocks.transpose(1, 2, 3, 0), (before, after))
    return result + conv.bias.astype(x.dtype)


def fold(x: Images, block: int) -> Images:
    """Move the pixels of every `block` × `block` square into channels."""
    batch, height, width, _ = x.shape
    grid = (batch, height // block, width // block)
    return x.reshape(batch, grid[1], block, grid[2], -1).swapaxes(2, 3).reshape(*grid, -1)


def unfold(x: Images, block: int) -> Images:
    batch, height, width, _ = x.shape
    return x.reshape(batch, height, width, block, -1).swapaxes(2, 3).reshape(batch, height * block, width * block, -1)


def _suits_tiles(x: Images, weight: Array) -> bool:
    _, height, width, _ = x.shape
    large = height * width >= _FEWEST_TILED_PIXELS and min(weight.shape[2:]) >= _FEWEST_TILED_CHANNELS
    return large and x.dtype == jnp.float32 and height % TILE == width % TILE == 0


def _natively(x: Images, weight: Array, margins: tuple[int, int], stride: int = 1) -> Images:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, weight, (stride, stride), (margins, margins), dimension_numbers=layout)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _slide(x: Images, weight: Array, margins: tuple[int, int]) -> Images:
    return _natively(x, weight, margins)


def _gradients(margins: tuple[int, int], inputs: tuple[Images, Array], outer: Images) -> tuple[Images, Array]:
    x, weight = inputs
    size, (_, height, width, channels) = len(weight), x.shape
    # Shifting the input across and the outer gradient down makes 3 + 3 copies, where patches would make 9.
    wide = jnp.pad(x, ((0, 0), (0, 0), margins, (0, 0)))
    tall = jnp.pad(outer, ((0, 0), margins[::-1], (0, 0), (0, 0)))
    across = jnp.concatenate([wide[:, :, j : j + width] for j in range(size)], -1).reshape(-1, size * channels)
    down = jnp.concatenate([tall[:, i : i + height] for i in reversed(range(size))], -1).reshape(len(across), -1)
    of_weight = (across.T @ down).reshape(size, channels, size, -1).transpose(2, 0, 1, 3)
    return _natively(outer, weight[::-1, ::-1].swapaxes(2, 3), margins[::-1]), of_weight


_slide.defvjp(lambda x, weight, margins: (_natively(x, weight, margins), (x, weight)), _gradients)

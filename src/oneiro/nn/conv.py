"""The one convolution layer. XLA's CPU convolutions are slow, so there it becomes a matrix product."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from oneiro.nn.dense import HIDDEN_GAIN


class Conv(eqx.Module):
    """A square convolution without padding, channels last."""

    weight: Float[Array, "size size inputs outputs"]
    bias: Float[Array, " outputs"]
    stride: int = eqx.field(static=True)

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, *, key: Array) -> None:
        self.weight = jax.nn.initializers.orthogonal(HIDDEN_GAIN)(key, (size, size, inputs, outputs))
        self.bias = jnp.zeros(outputs)
        self.stride = stride

    def __call__(self, x: Float[Array, "batch height width inputs"]) -> Float[Array, "batch h w outputs"]:
        convolve = convolve_as_product if jax.default_backend() == "cpu" else convolve_natively
        return convolve(x, self.weight.astype(x.dtype), self.stride) + self.bias.astype(x.dtype)


def convolve_natively(x: Array, weight: Array, stride: int) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, weight, (stride, stride), "VALID", dimension_numbers=layout)


def convolve_as_product(x: Array, weight: Array, stride: int) -> Array:
    """Fold each stride × stride block into channels, which leaves a small convolution of stride 1."""
    size, outputs = weight.shape[0], weight.shape[-1]
    height, width = ((side - size) // stride + 1 for side in x.shape[1:3])
    reach = -(-size // stride)
    x = _fold(x, height + reach - 1, width + reach - 1, stride)
    weight = _fold(jnp.moveaxis(weight, -1, 0), reach, reach, stride).reshape(outputs, -1)
    windows = [x[:, i : i + height, j : j + width] for i in range(reach) for j in range(reach)]
    patches = jnp.concatenate(windows, -1).reshape(-1, weight.shape[1])
    return (patches @ weight.T).reshape(-1, height, width, outputs)


def _fold(x: Array, rows: int, columns: int, block: int) -> Array:
    """Crop or zero-pad to `rows` × `columns` blocks and move each block's pixels into channels."""
    margins = [(0, 0, 0), (0, rows * block - x.shape[1], 0), (0, columns * block - x.shape[2], 0), (0, 0, 0)]
    blocks = lax.pad(x, jnp.zeros((), x.dtype), margins).reshape(len(x), rows, block, columns, -1)
    return blocks.swapaxes(2, 3).reshape(len(x), rows, columns, -1)

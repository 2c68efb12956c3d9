"""The one convolution layer. XLA's CPU convolutions are slow, so there it becomes a matrix product."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from oneiro.core.interfaces import PyTree
from oneiro.nn.dense import HIDDEN_GAIN, Initialiser

Images = Float[Array, "batch height width channels"]

_PIXELS_IN_CACHE = 16 * 64 * 64


class Conv(eqx.Module):
    """A square convolution, channels last. With `padded`, an odd size at stride 1 keeps the image's size."""

    weight: Float[Array, "size size inputs outputs"]
    bias: Float[Array, " outputs"]
    stride: int = eqx.field(static=True)
    margin: int = eqx.field(static=True)

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        *,
        padded: bool = False,
        gain: float = HIDDEN_GAIN,
        initialiser: Initialiser = jax.nn.initializers.orthogonal,
        key: Array,
    ) -> None:
        self.weight = initialiser(gain)(key, (size, size, inputs, outputs))
        self.bias = jnp.zeros(outputs)
        self.stride, self.margin = stride, size // 2 if padded else 0

    def __call__(self, x: Images) -> Images:
        convolve = convolve_as_product if _on_cpu() else convolve_natively
        return convolve(_pad(x, self.margin), self.weight.astype(x.dtype), self.stride) + self.bias.astype(x.dtype)

    def then_pool(self, x: Images) -> Images:
        """Convolve, then take the maximum of every 2 × 2 block. The size must be kept, and be even."""
        if not _on_cpu():
            return _to_depth(self(x)).max(3)
        # The four outputs of a block are one convolution of the input's blocks, with a kernel of half the reach.
        folded = _to_depth(x)
        weight = _phases(self.weight.astype(x.dtype))
        phases = _convolve_kept(
            folded.reshape(*folded.shape[:3], -1), weight.reshape(*weight.shape[:2], -1, weight.shape[-1])
        )
        return phases.reshape(*phases.shape[:3], 4, -1).max(3) + self.bias.astype(x.dtype)

    def after_upsampling(self, x: Images) -> Images:
        """Repeat every pixel 2 × 2 times, then convolve. The size must be kept."""
        if not _on_cpu():
            return self(x.repeat(2, 1).repeat(2, 2))
        # The four inputs of a block are equal, so their weights add up, for a third of the arithmetic.
        phases = _convolve_kept(x, _phases(self.weight.astype(x.dtype)).sum(2))
        batch, height, width, _ = x.shape
        spread = phases.reshape(batch, height, width, 2, -1).swapaxes(2, 3)
        return spread.reshape(batch, 2 * height, 2 * width, -1) + self.bias.astype(x.dtype)


def in_chunks(network: Callable[[PyTree], PyTree], batch: PyTree, pixels: int) -> PyTree:
    """Apply a network to images of so many pixels. A CPU takes as many at a time as its cache holds."""
    size = len(jax.tree.leaves(batch)[0])
    chunk = max(n for n in range(1, max(1, _PIXELS_IN_CACHE // pixels) + 1) if size % n == 0)
    if not _on_cpu() or chunk == size:
        return network(batch)
    # Computing a chunk again for the gradient is quicker than fetching its activations from memory.
    outputs = lax.map(jax.checkpoint(network), jax.tree.map(lambda x: x.reshape(-1, chunk, *x.shape[1:]), batch))
    return jax.tree.map(lambda x: x.reshape(size, *x.shape[2:]), outputs)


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
    return (_patches(x, reach) @ weight.T).reshape(-1, height, width, outputs)


@jax.custom_vjp
def _convolve_kept(x: Array, weight: Array) -> Array:
    """Convolve at stride 1, keeping the size."""
    size = len(weight)
    return (_patches(_pad(x, size // 2), size) @ weight.reshape(-1, weight.shape[-1])).reshape(*x.shape[:3], -1)


def _kept_gradients(inputs: tuple[Array, Array], outer: Array) -> tuple[Array, Array]:
    """The input's gradient is a convolution too, which spares adding up overlapping patches."""
    x, weight = inputs
    patches = _patches(_pad(x, len(weight) // 2), len(weight))
    of_weight = (patches.T @ outer.reshape(len(patches), -1)).reshape(weight.shape)
    return _convolve_kept(outer, weight[::-1, ::-1].swapaxes(2, 3)), of_weight


_convolve_kept.defvjp(lambda *inputs: (_convolve_kept(*inputs), inputs), _kept_gradients)


def _phases(weight: Array) -> Float[Array, "reach reach 4 inputs 4*outputs"]:
    """Return the kernel between 2 × 2 blocks: from each pixel of an input block to each of the output block."""
    size, _, inputs, _ = weight.shape
    reach = (size // 2 + 1) // 2 * 2 + 1
    before = reach - 1 - size // 2
    margins = [(before + shift, 2 * reach - size - before - shift) for shift in (0, 1)]
    shifted = jnp.concatenate(
        [jnp.pad(weight, (rows, columns, (0, 0), (0, 0))) for rows in margins for columns in margins], -1
    )
    return shifted.reshape(reach, 2, reach, 2, inputs, -1).swapaxes(1, 2).reshape(reach, reach, 4, inputs, -1)


def _patches(x: Array, size: int) -> Float[Array, "pixels size*size*channels"]:
    height, width = (side - size + 1 for side in x.shape[1:3])
    windows = [x[:, i : i + height, j : j + width] for i in range(size) for j in range(size)]
    return jnp.concatenate(windows, -1).reshape(-1, size * size * x.shape[-1])


def _to_depth(x: Array) -> Float[Array, "batch rows columns 4 channels"]:
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    return _fold(x, rows, columns, 2).reshape(len(x), rows, columns, 4, -1)


def _fold(x: Array, rows: int, columns: int, block: int) -> Array:
    """Crop or zero-pad to `rows` × `columns` blocks and move each block's pixels into channels."""
    margins = [(0, 0, 0), (0, rows * block - x.shape[1], 0), (0, columns * block - x.shape[2], 0), (0, 0, 0)]
    blocks = lax.pad(x, jnp.zeros((), x.dtype), margins).reshape(len(x), rows, block, columns, -1)
    return blocks.swapaxes(2, 3).reshape(len(x), rows, columns, -1)


def _pad(x: Array, margin: int) -> Array:
    return jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"

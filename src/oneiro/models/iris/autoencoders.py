"""Networks between a frame and a grid of vectors: the paper's convolutions, and dense layers on each patch."""

import math
from typing import ClassVar

import equinox as eqx
import jax
from jaxtyping import Array, Float

from oneiro.nn.attention import Attention
from oneiro.nn.conv import Conv, in_chunks
from oneiro.nn.dense import HIDDEN_GAIN, Linear
from oneiro.nn.group_norm import GroupNorm
from oneiro.nn.image_conv import Images, convolve, fold, unfold
from oneiro.nn.weights import Weights

Grid = Float[Array, "batch rows columns width"]

_BLOCKS = 2
_ATTENDING = (1, 2)
"""The levels with attention, counted up from the grid: 8 and 16 pixels a side in the paper."""
_GAIN = 3**-0.5
"""It gives the variance that PyTorch's layers start with."""


class PatchAutoencoder(eqx.Module):
    """Each token depends on its own patch alone, and paints only that.

    The encoder is a fixed random projection. It keeps the distances between patches, which is all that choosing a code
    needs, and a token then keeps its meaning while the decoder learns.
    """

    scale: ClassVar = 8.0
    """The size of its vectors beside the pixels'. They are large, so that Adam leaves a rare code by its patch."""

    exact_fields: ClassVar = ("projection",)
    projection: Float[Array, "pixels width"]
    hidden: Linear
    output: Linear
    patch: int = eqx.field(static=True)

    def __init__(self, colours: int, patch: int, units: int, code_width: int, weights: Weights) -> None:
        self.projection = weights(self.scale)(weights.key, (patch * patch * colours, code_width))
        self.hidden = weights.linear(code_width, units, gain=HIDDEN_GAIN)
        self.output = Linear(units, patch * patch * colours, gain=0, key=weights.key)
        self.patch = patch

    def encode(self, images: Images) -> Grid:
        return fold(images, self.patch) @ jax.lax.stop_gradient(self.projection).astype(images.dtype)

    def decode(self, grid: Grid) -> Images:
        return unfold(self.output(jax.nn.relu(self.hidden(grid * (2 / self.scale)))), self.patch)


class Residual(eqx.Module):
    norms: tuple[GroupNorm, ...]
    convolutions: tuple[Conv, ...]

    def __init__(self, channels: int, weights: Weights) -> None:
        self.norms = (_norm(channels), _norm(channels))
        self.convolutions = (_conv(channels, channels, weights), _conv(channels, channels, weights))

    def __call__(self, x: Images) -> Images:
        change = x
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            change = convolve(convolution, jax.nn.silu(norm(change)))
        return x + change


class PixelAttention(eqx.Module):
    norm: GroupNorm
    attention: Attention

    def __init__(self, channels: int, weights: Weights) -> None:
        self.norm = _norm(channels)
        self.attention = Attention(channels, 1, initialiser=lambda _: weights(_GAIN), key=weights.key)

    def __call__(self, x: Images) -> Images:
        return x + self.attention(self.norm(x).reshape(len(x), -1, x.shape[3])).reshape(x.shape)


class Halve(eqx.Module):
    convolution: Conv

    def __init__(self, channels: int, weights: Weights) -> None:
        self.convolution = _conv(channels, channels, weights, stride=2)

    def __call__(self, x: Images) -> Images:
        return convolve(self.convolution, x)


class Double(eqx.Module):
    convolution: Conv

    def __init__(self, channels: int, weights: Weights) -> None:
        self.convolution = _conv(channels, channels, weights)

    def __call__(self, x: Images) -> Images:
        return convolve(self.convolution, x.repeat(2, 1).repeat(2, 2))


class Tower(eqx.Module):
    """A convolution, layers of one width, then a normalisation, SiLU and a convolution."""

    entry: Conv
    layers: tuple[Residual | PixelAttention | Halve | Double, ...]
    norm: GroupNorm
    exit: Conv

    def __init__(self, inputs: int, channels: int, outputs: int, layers: list[type], weights: Weights) -> None:
        self.entry, self.exit = _conv(inputs, channels, weights), _conv(channels, outputs, weights)
        self.layers = tuple(layer(channels, weights) for layer in layers)
        self.norm = _norm(channels)

    def __call__(self, x: Images) -> Images:
        x = convolve(self.entry, x)
        for layer in self.layers:
            x = layer(x)
        return convolve(self.exit, jax.nn.silu(self.norm(x)))


class ConvAutoencoder(eqx.Module):
    """Halves the frame until a patch is one pixel, and mirrors that."""

    scale: ClassVar = 1.0
    exact_fields: ClassVar = ("to_code",)

    encoder: Tower
    to_code: Linear
    from_code: Linear
    decoder: Tower
    patch: int = eqx.field(static=True)

    def __init__(self, colours: int, patch: int, units: int, code_width: int, weights: Weights) -> None:
        levels = [[Residual, *[PixelAttention] * (n in _ATTENDING)] * _BLOCKS for n in range(patch.bit_length())]
        middle: list[type] = [Residual, PixelAttention, Residual]
        down = [layer for level in reversed(levels) for layer in (*level, Halve)][:-1]
        up = [layer for level in levels for layer in (*level, Double)][:-1]
        self.encoder = Tower(colours, units, code_width, down + middle, weights)
        self.to_code = weights.linear(code_width, code_width, gain=_GAIN)
        self.from_code = weights.linear(code_width, code_width, gain=_GAIN)
        self.decoder = Tower(code_width, units, colours, middle + up, weights)
        self.patch = patch

    def encode(self, images: Images) -> Grid:
        return self.to_code(in_chunks(self.encoder, images, math.prod(images.shape[1:3])))

    def decode(self, grid: Grid) -> Images:
        return in_chunks(self.decoder, self.from_code(grid), math.prod(grid.shape[1:3]) * self.patch**2)


def _conv(inputs: int, outputs: int, weights: Weights, stride: int = 1) -> Conv:
    return weights.conv(inputs, outputs, 3, stride, gain=_GAIN)


def _norm(channels: int) -> GroupNorm:
    """The paper's 32 groups have two channels each. A group of one would erase a frame's overall colour."""
    return GroupNorm(channels, math.gcd(32, channels // 2), 1e-6)

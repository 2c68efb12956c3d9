"""A U-Net whose residual blocks are steered by a condition vector, and its contracting half alone."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneiro.nn.attention import Attention
from oneiro.nn.conv import Conv
from oneiro.nn.dense import Linear
from oneiro.nn.group_norm import GroupNorm, group_norm
from oneiro.nn.image_conv import Images, convolve
from oneiro.nn.weights import Weights

Condition = Float[Array, "batch condition"]

_GROUP_CHANNELS = 32
HEAD_WIDTH = 8


def new_norm(channels: int) -> GroupNorm:
    return GroupNorm(channels, _groups(channels))


class AdaptiveNorm(eqx.Module):
    """Group normalisation whose scale and shift are linear in the condition."""

    modulation: Linear

    def __init__(self, channels: int, condition: int, *, weights: Weights) -> None:
        self.modulation = weights.linear(condition, 2 * channels, gain=0.5)

    def __call__(self, x: Images, condition: Condition) -> Images:
        scale, shift = jnp.split(self.modulation(condition), 2, -1)
        return group_norm(x, _groups(x.shape[-1]), 1 + scale, shift)


class SelfAttention(eqx.Module):
    """Between all pixels. It starts as the identity."""

    norm: GroupNorm
    attention: Attention

    def __init__(self, channels: int, *, weights: Weights) -> None:
        attention = Attention(channels, channels // HEAD_WIDTH, initialiser=weights, key=weights.key)
        self.norm = new_norm(channels)
        self.attention = eqx.tree_at(lambda part: part.output.weight, attention, replace_fn=jnp.zeros_like)

    def __call__(self, x: Images) -> Images:
        return x + self.attention(self.norm(x).reshape(len(x), -1, x.shape[-1])).reshape(x.shape)


class ResidualBlock(eqx.Module):
    norms: tuple[AdaptiveNorm, AdaptiveNorm]
    convolutions: tuple[Conv, Conv]
    projection: Conv | None
    attention: SelfAttention | None

    def __init__(self, inputs: int, outputs: int, condition: int, *, attends: bool = False, weights: Weights) -> None:
        self.norms = (
            AdaptiveNorm(inputs, condition, weights=weights),
            AdaptiveNorm(outputs, condition, weights=weights),
        )
        self.convolutions = (
            weights.conv(inputs, outputs),
            weights.conv(outputs, outputs, gain=0),
        )
        self.projection = weights.conv(inputs, outputs, 1) if inputs != outputs else None
        self.attention = SelfAttention(outputs, weights=weights) if attends else None

    def __call__(self, x: Images, condition: Condition) -> Images:
        change = x
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            change = convolve(convolution, jax.nn.silu(norm(change, condition)))
        x = change + (convolve(self.projection, x) if self.projection else x)
        return self.attention(x) if self.attention else x


class Contraction(eqx.Module):
    """Levels of residual blocks, each at half the resolution of the one before, and then blocks that attend."""

    levels: tuple[tuple[ResidualBlock, ...], ...]
    halvings: tuple[Conv, ...]
    middle: tuple[ResidualBlock, ...]

    def __init__(self, channels: Sequence[int], blocks: int, middle: int, condition: int, *, weights: Weights) -> None:
        entering = [channels[0], *channels]
        self.levels = tuple(
            tuple(ResidualBlock(width if i else inputs, width, condition, weights=weights) for i in range(blocks))
            for inputs, width in zip(entering, channels, strict=False)
        )
        self.halvings = tuple(weights.conv(width, width, stride=2) for width in channels[:-1])
        self.middle = tuple(
            ResidualBlock(channels[-1], channels[-1], condition, attends=True, weights=weights) for _ in range(middle)
        )

    def __call__(self, x: Images, condition: Condition) -> tuple[Images, list[Images]]:
        """Return the result, and in order every level's input and its blocks' outputs."""
        passed = []
        for halving, level in zip((None, *self.halvings), self.levels, strict=True):
            passed.append(x := convolve(halving, x) if halving else x)
            for block in level:
                passed.append(x := block(x, condition))
        for block in self.middle:
            x = block(x, condition)
        return x, passed


class UNet(eqx.Module):
    """From `channels[0]` channels to as many. The sides must be multiples of 2 to the number of later levels."""

    contraction: Contraction
    levels: tuple[tuple[ResidualBlock, ...], ...]
    """From the coarsest up. Each block also reads one of the images that the contraction passed."""
    doublings: tuple[Conv, ...]

    def __init__(self, channels: Sequence[int], blocks: int, middle: int, condition: int, *, weights: Weights) -> None:
        levels, width = [], channels[-1]
        self.contraction = Contraction(channels, blocks, middle, condition, weights=weights)
        for entering, own in reversed(list(zip([channels[0], *channels], channels, strict=False))):
            inputs = [width + own, *[2 * own] * (blocks - 1), own + entering]
            levels.append(tuple(ResidualBlock(count, own, condition, weights=weights) for count in inputs))
            width = own
        self.levels = tuple(levels)
        self.doublings = tuple(weights.conv(width, width) for width in channels[:0:-1])

    def __call__(self, x: Images, condition: Condition) -> Images:
        x, passed = self.contraction(x, condition)
        for doubling, level in zip((None, *self.doublings), self.levels, strict=True):
            x = convolve(doubling, x.repeat(2, 1).repeat(2, 2)) if doubling else x
            for block in level:
                x = block(jnp.concatenate([x, passed.pop()], -1), condition)
        return x


def _groups(channels: int) -> int:
    return max(count for count in range(1, max(1, channels // _GROUP_CHANNELS) + 1) if channels % count == 0)

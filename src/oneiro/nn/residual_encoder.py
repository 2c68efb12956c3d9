"""From one image to a feature vector, through stages of a residual convolution and a maximum over 2 × 2 pixels."""

import itertools
from collections.abc import Sequence

import equinox as eqx
import jax
from jaxtyping import Array, Float

from oneiro.core.spec import Field
from oneiro.nn.conv import Conv
from oneiro.nn.group_norm import GroupNorm
from oneiro.nn.image_conv import Images, convolve
from oneiro.nn.unet import new_conv, new_norm
from oneiro.nn.weights import Weights


class PooledStage(eqx.Module):
    norm: GroupNorm
    convolution: Conv
    projection: Conv | None

    def __init__(self, inputs: int, outputs: int, *, weights: Weights) -> None:
        self.norm, self.convolution = new_norm(inputs), new_conv(inputs, outputs, weights=weights)
        self.projection = new_conv(inputs, outputs, 1, weights=weights) if inputs != outputs else None

    def __call__(self, x: Images) -> Images:
        change = convolve(self.convolution, jax.nn.silu(self.norm(x)))
        x = change + (convolve(self.projection, x) if self.projection else x)
        return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))


class ResidualEncoder(eqx.Module):
    stem: Conv
    stages: tuple[PooledStage, ...]
    fields: tuple[Field] = eqx.field(static=True)
    precision: str = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(self, image: Field, channels: Sequence[int], precision: str, weights: Weights) -> None:
        height, width, colours = image.shape
        self.stem = new_conv(colours, channels[0], weights=weights)
        pairs = itertools.pairwise([channels[0], *channels])
        self.stages = tuple(PooledStage(*pair, weights=weights) for pair in pairs)
        self.fields, self.precision = (image,), precision
        self.width = height * width // 4 ** len(channels) * channels[-1]

    def __call__(self, obs: dict[str, Array]) -> Float[Array, "batch width"]:
        return self.feature_maps(obs)[-1].reshape(-1, self.width)

    def feature_maps(self, obs: dict[str, Array]) -> list[Images]:
        maps = [convolve(self.stem, (obs[self.fields[0].key] / 127.5 - 1).astype(self.precision))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

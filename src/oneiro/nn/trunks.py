"""Encoders of one image for an actor-critic: convolutions with pooling, and a far cheaper one of patches."""

import itertools
import math
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneiro.core.spec import Field
from oneiro.nn.conv import Conv, in_chunks
from oneiro.nn.dense import Linear
from oneiro.nn.image_conv import Images, convolve, fold
from oneiro.nn.weights import Weights

_GRID, _PATCH_FEATURES, _FEATURES = 8, 16, 128


class PoolingEncoder(eqx.Module):
    """Every stage is a 3 × 3 convolution, a 2 × 2 maximum and ReLU."""

    convolutions: tuple[Conv, ...]
    fields: tuple[Field] = eqx.field(static=True)
    precision: str = eqx.field(static=True)

    def __init__(self, field: Field, channels: Sequence[int], precision: str, weights: Weights) -> None:
        self.convolutions = tuple(
            Conv(*pair, 3, padded=True, gain=1, initialiser=weights, key=weights.key)
            for pair in itertools.pairwise([field.shape[2], *channels])
        )
        self.fields, self.precision = (field,), precision

    @property
    def width(self) -> int:
        grid = (-(-side // 2 ** len(self.convolutions)) for side in self.fields[0].shape[:2])
        return math.prod(grid) * self.convolutions[-1].bias.size

    def __call__(self, obs: dict[str, Array]) -> Float[Array, "batch width"]:
        def encode(obs: dict[str, Array]) -> Array:
            return self.feature_maps(obs)[-1].reshape(-1, self.width)

        [field] = self.fields
        return in_chunks(encode, {field.key: obs[field.key]}, math.prod(field.shape[:2]))

    def feature_maps(self, obs: dict[str, Array]) -> list[Images]:
        maps = [_scaled(obs[self.fields[0].key], 2 ** len(self.convolutions), self.precision)]
        for convolution in self.convolutions:
            x = convolve(convolution, maps[-1])
            x = jnp.maximum(x[:, ::2], x[:, 1::2])
            maps.append(jax.nn.relu(jnp.maximum(x[:, :, ::2], x[:, :, 1::2])))
        return maps[1:]


class PatchEncoder(eqx.Module):
    """One layer on each patch of a grid of up to 8 × 8, then one on the whole grid."""

    of_patch: Linear
    of_grid: Linear
    fields: tuple[Field] = eqx.field(static=True)
    patch: int = eqx.field(static=True)
    precision: str = eqx.field(static=True)

    def __init__(self, field: Field, precision: str, weights: Weights) -> None:
        self.fields, self.patch, self.precision = (field,), -(-max(field.shape[:2]) // _GRID), precision
        patches = math.prod(-(-side // self.patch) for side in field.shape[:2])
        self.of_patch = Linear(self.patch**2 * field.shape[2], _PATCH_FEATURES, initialiser=weights, key=weights.key)
        self.of_grid = Linear(patches * _PATCH_FEATURES, _FEATURES, initialiser=weights, key=weights.key)

    @property
    def width(self) -> int:
        return _FEATURES

    def __call__(self, obs: dict[str, Array]) -> Float[Array, "batch width"]:
        [grid] = self.feature_maps(obs)
        return jax.nn.relu(self.of_grid(grid.reshape(len(grid), -1)))

    def feature_maps(self, obs: dict[str, Array]) -> list[Images]:
        x = _scaled(obs[self.fields[0].key], self.patch, self.precision)
        # Taking away the frame's mean colour leaves a plain background near 0, and small objects then stand out.
        return [jax.nn.relu(self.of_patch(fold(x - x.mean((1, 2), keepdims=True), self.patch)))]


def _scaled(images: Array, multiple: int, precision: str) -> Images:
    """Return pixels from -1 to 1, padded until both sides are multiples."""
    margins = [(0, -side % multiple) for side in images.shape[1:3]]
    return jnp.pad(images.astype(precision) / 127.5 - 1, ((0, 0), *margins, (0, 0)))

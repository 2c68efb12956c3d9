"""Encode and decode images. Several are stacked along their channels, on one canvas that holds the largest."""

import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneiro.core.spec import Field
from oneiro.models.rssm.dynamics import BLOCKS, Latent
from oneiro.nn.block_gru import BlockLinear, to_blocks
from oneiro.nn.conv import Conv, Planes, in_chunks, swap_layout
from oneiro.nn.dense import Linear, fan_in_normal
from oneiro.nn.encoder import Encoder
from oneiro.nn.normed import Layer, norm_silu


class ImageEncoder(eqx.Module):
    convolutions: tuple[Conv, ...]
    scales: tuple[Array, ...]
    fields: tuple[Field, ...] = eqx.field(static=True)

    def __init__(self, fields: tuple[Field, ...], depth: int, stages: int, *, key: Array) -> None:
        channels = _channels(fields, depth, stages)
        self.convolutions = _convolutions(channels, key)
        self.scales = tuple(jnp.ones(count) for count in channels[1:])
        self.fields = fields

    @property
    def width(self) -> int:
        return math.prod(_grid(self.fields, len(self.scales))) * self.scales[-1].size

    def __call__(self, obs: dict[str, Array], precision: str) -> Float[Array, "batch width"]:
        def encode(images: list[Array]) -> Array:
            x = self._stages(images, precision)[-1]
            return swap_layout(x).reshape(x.shape[3], -1)

        canvas = _canvas(self.fields, len(self.scales))
        return in_chunks(encode, [obs[field.key] for field in self.fields], math.prod(canvas))

    def feature_maps(self, obs: dict[str, Array]) -> list[Float[Array, "batch height width channels"]]:
        return list(map(swap_layout, self._stages([obs[field.key] for field in self.fields], "float32")))

    def _stages(self, images: list[Array], precision: str) -> list[Planes]:
        canvas = _canvas(self.fields, len(self.scales))
        x = jnp.concatenate([_on_canvas(swap_layout(image), canvas) for image in images])
        planes = [x.astype(precision) / 255 - 0.5]
        for convolution, scale in zip(self.convolutions, self.scales, strict=True):
            planes.append(_norm_silu(convolution.then_pool(planes[-1]), scale))
        return planes[1:]


class BorrowedEncoder(eqx.Module):
    """Stands in for an `ImageEncoder`, with another run's frozen network."""

    encoder: Encoder

    @property
    def width(self) -> int:
        return self.encoder.width

    def __call__(self, obs: dict[str, Array], precision: str) -> Float[Array, "batch width"]:
        return self.encoder(obs)


class ImageDecoder(eqx.Module):
    from_recurrent: BlockLinear
    read_stochastic: Layer
    from_stochastic: Linear
    scales: tuple[Array, ...]
    convolutions: tuple[Conv, ...]
    fields: tuple[Field, ...] = eqx.field(static=True)

    def __init__(
        self,
        fields: tuple[Field, ...],
        recurrent: int,
        stochastic: int,
        units: int,
        depth: int,
        stages: int,
        *,
        key: Array,
    ) -> None:
        keys = iter(jax.random.split(key, 4))
        channels = _channels(fields, depth, stages)[::-1]
        seed_size = math.prod(_grid(fields, stages)) * channels[0]
        self.from_recurrent = BlockLinear(BLOCKS, recurrent // BLOCKS, seed_size // BLOCKS, key=next(keys))
        self.read_stochastic = Layer(stochastic, 2 * units, key=next(keys))
        self.from_stochastic = Linear(2 * units, seed_size, gain=1, initialiser=fan_in_normal, key=next(keys))
        self.scales = tuple(jnp.ones(count) for count in channels[:-1])
        self.convolutions = _convolutions(channels, next(keys))
        self.fields = fields

    def __call__(self, state: Latent, precision: str) -> dict[str, Array]:
        def decode(seed: Array) -> dict[str, Array]:
            return {
                key: swap_layout(jnp.rint(255 * image).astype(jnp.uint8)) for key, image in self._grow(seed).items()
            }

        return in_chunks(decode, self._seed(state, precision), math.prod(_canvas(self.fields, len(self.scales))))

    def losses(self, state: Latent, obs: dict[str, Array], precision: str) -> dict[str, Float[Array, " batch"]]:
        def squared_error(batch: tuple[Array, dict[str, Array]]) -> Array:
            errors = [(image - swap_layout(batch[1][key]) / 255) ** 2 for key, image in self._grow(batch[0]).items()]
            return jnp.stack([error.sum((0, 1, 2)) for error in errors]).sum(0)

        batch = (self._seed(state, precision), {field.key: obs[field.key] for field in self.fields})
        return {"image": in_chunks(squared_error, batch, math.prod(_canvas(self.fields, len(self.scales))))}

    def _seed(self, state: Latent, precision: str) -> Float[Array, "batch height width channels"]:
        """Return the smallest feature map. Each block of the recurrent state gives some channels at every place."""
        recurrent, stochastic = (x.astype(precision) for x in state)
        shape = (len(recurrent), *_grid(self.fields, len(self.scales)), -1)
        blocks = self.from_recurrent(to_blocks(recurrent, BLOCKS)).reshape(BLOCKS, *shape)
        return jnp.moveaxis(blocks, 0, 3).reshape(shape) + self.from_stochastic(
            self.read_stochastic(stochastic)
        ).reshape(shape)

    def _grow(self, seed: Array) -> dict[str, Planes]:
        x = swap_layout(seed)
        for scale, convolution in zip(self.scales, self.convolutions, strict=True):
            x = convolution.after_upsampling(_norm_silu(x, scale))
        ends = np.cumsum([field.shape[2] for field in self.fields])
        parts = jnp.split(jax.nn.sigmoid(x.astype(jnp.float32)), ends[:-1])
        return {f.key: part[:, : f.shape[0], : f.shape[1]] for f, part in zip(self.fields, parts, strict=True)}


def default_stages(fields: tuple[Field, ...]) -> int:
    """Stop at a grid of 8 × 8. On a coarser one, a few channels settle on one object and stay blind to the next."""
    return max(2, math.ceil(math.log2(max(max(field.shape[:2]) for field in fields) / 8)))


def _norm_silu(x: Planes, scale: Array) -> Planes:
    return norm_silu(x, scale[:, None, None, None], axes=(0,))


def _channels(fields: tuple[Field, ...], depth: int, stages: int) -> list[int]:
    """Return the images' channels, then each stage's. A stage halves the picture's sides."""
    multiples = [*(min(2 + stage, 4) for stage in range(stages - 1)), 4]
    return [sum(field.shape[2] for field in fields), *(multiple * depth for multiple in multiples)]


def _convolutions(channels: list[int], key: Array) -> tuple[Conv, ...]:
    return tuple(
        Conv(*pair, 5, padded=True, gain=1, initialiser=fan_in_normal, key=jax.random.fold_in(key, index))
        for index, pair in enumerate(itertools.pairwise(channels))
    )


def _grid(fields: tuple[Field, ...], stages: int) -> list[int]:
    return [-(-max(field.shape[axis] for field in fields) // 2**stages) for axis in (0, 1)]


def _canvas(fields: tuple[Field, ...], stages: int) -> list[int]:
    return [2**stages * side for side in _grid(fields, stages)]


def _on_canvas(image: Array, canvas: list[int]) -> Array:
    return jnp.pad(image, ((0, 0), (0, canvas[0] - image.shape[1]), (0, canvas[1] - image.shape[2]), (0, 0)))

"""The features that a run's picture encoder gives to pictures."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Setup
from oneiro.envs.images import ImageReader
from oneiro.envs.settings import EnvSettings
from oneiro.envs.sources import compiled
from oneiro.nn.vision_transformer import VisionTransformer

_AT_ONCE, _POOLED_LAYERS = 64, 4


def features(encoder: VisionTransformer, setup: Setup, images: Any, *, pooled: bool = True) -> np.ndarray:
    """Return the features of a user's pictures, which may differ from the encoder's in size and in colour."""
    is_one = isinstance(images, np.ndarray) and (images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4))
    if not (is_one or (np.iterable(images) and len(images := list(images)))):
        raise OneiroError("there are no pictures to take features of", "give an array of them, or a list")
    readers: dict[tuple[int, ...], ImageReader] = {}
    pictures = np.stack([_fitted(x, encoder.sizes.picture, readers) for x in ([images] if is_one else images)])
    found = pooled_layers(encoder, setup, pictures)[:, -1] if pooled else _in_groups(_grid, encoder, setup, pictures)
    return found[0] if is_one else found


def pooled_layers(encoder: VisionTransformer, setup: Setup, pictures: np.ndarray) -> np.ndarray:
    """Return the average over patches after each of the last four blocks, as (pictures, layers, width)."""
    return _in_groups(_pooled, encoder, setup, pictures)


def _in_groups(encode: Any, encoder: VisionTransformer, setup: Setup, pictures: np.ndarray) -> np.ndarray:
    work, starts = compiled(encode, 2, setup.compiler_options), range(0, len(pictures), _AT_ONCE)
    groups = (pictures[(start + np.arange(_AT_ONCE)) % len(pictures)] for start in starts)
    return np.concatenate([np.asarray(work(encoder, group, setup)) for group in groups])[: len(pictures)]


def _pooled(encoder: VisionTransformer, pictures: Any, setup: Setup) -> Any:
    return encoder.last_layers(pictures, _POOLED_LAYERS).astype(jnp.float32).mean(2).swapaxes(0, 1)


def _grid(encoder: VisionTransformer, pictures: Any, setup: Setup) -> Any:
    return encoder(pictures).astype(jnp.float32).reshape(len(pictures), *encoder.sizes.grid, -1)


def _fitted(image: Any, wanted: tuple[int, int, int], readers: dict[tuple[int, ...], ImageReader]) -> np.ndarray:
    given = np.asarray(image)
    x = given[..., None] if given.ndim == 2 else given
    if (
        x.dtype != np.uint8
        or x.ndim != 3
        or not x.size
        or not (x.shape[2] == wanted[2] or {x.shape[2], wanted[2]} == {1, 3})
    ):
        raise OneiroError(
            f"a picture cannot be {given.dtype} of shape {given.shape}",
            f"give uint8 levels from 0 to 255, shaped (height, width, {wanted[2]})",
        )
    if x.shape not in readers:
        settings = EnvSettings(resize=wanted[:2], grey=wanted[2] == 1)
        readers[x.shape] = ImageReader("picture", Box(0, 255, x.shape, np.uint8), "channels_last", settings)
    return np.broadcast_to(readers[x.shape](x[None], np)[0], wanted)

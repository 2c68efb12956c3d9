"""Recognise images among observations and bring them to one form: uint8, channels last."""

from types import ModuleType

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError
from oneiro.core.step import Array
from oneiro.envs.settings import EnvSettings, ImageLayout

_SMALLEST_SIDE = 8
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_FIX = "set env.images to channels_last or channels_first, or to none to read it as plain numbers"


def image_layout(key: str, space: spaces.Box, setting: ImageLayout) -> ImageLayout:
    """Return where this observation's channels are, or "none" if it is not an image."""
    shape = space.shape
    if setting == "none" or len(shape) < 2:
        return "none"
    if len(shape) > 3:
        if sorted(shape)[-2] >= _SMALLEST_SIDE and space.dtype == np.uint8:
            raise OneiroError(
                f"observation {key!r} has shape {shape}, which looks like several images",
                "give one image and stack with env.frame_stack, or set env.images=none to read plain numbers",
            )
        return "none"
    if setting != "auto":
        if not space.is_bounded():
            raise OneiroError(f"image {key!r} has no bounds to scale it by", "give its Box a low and a high")
        return setting

    pixel_range = (space.low == 0).all() and ((space.high == 255).all() or (space.high == 1).all())
    if len(shape) == 2:
        is_grey = pixel_range and min(shape) >= _SMALLEST_SIDE and space.dtype != np.bool_
        return "channels_last" if is_grey else "none"
    if shape[1] < _SMALLEST_SIDE or max(shape[0], shape[2]) < _SMALLEST_SIDE:
        return "none"
    if not pixel_range:
        raise OneiroError(
            f"observation {key!r} is shaped like an image, {shape}, but does not span 0 to 1 or 0 to 255",
            _FIX,
        )
    if min(shape[0], shape[2]) >= _SMALLEST_SIDE:
        raise OneiroError(f"image {key!r} has shape {shape}, so its channels could be first or last", _FIX)
    return "channels_first" if shape[0] < shape[2] else "channels_last"


class ImageReader:
    """Converts batches of one image observation, in NumPy or JAX."""

    def __init__(self, key: str, space: spaces.Box, layout: ImageLayout, settings: EnvSettings) -> None:
        self._raw_shape = space.shape
        self._channels_first = layout == "channels_first" and len(space.shape) == 3
        height, width, channels = np.roll(space.shape, -1) if self._channels_first else (*space.shape, 1)[:3]
        self._low, high = float(space.low.min()), float(space.high.max())
        self._gain = 255 / (high - self._low) if high > self._low else 1.0
        self._is_bytes = space.dtype == np.uint8 and (self._low, high) == (0, 255)
        self._grey = settings.grey and channels != 1
        if self._grey and channels not in (3, 4):
            raise OneiroError(f"image {key!r} has {channels} channels, so it has no grey form", "unset env.grey")
        size = settings.resize or (height, width)
        self._resize = None if size == (height, width) else (averager(height, size[0]), averager(width, size[1]))
        self.shape = (int(size[0]), int(size[1]), 1 if self._grey else int(channels))

    def __call__(self, x: Array, xp: ModuleType) -> Array:
        x = xp.moveaxis(x, 1, -1) if self._channels_first else x.reshape(len(x), *self._raw_shape[:2], -1)
        if not self._is_bytes:
            x = xp.clip(xp.rint((x.astype(np.float32) - self._low) * self._gain), 0, 255)
        if not (self._resize or self._grey):
            return x.astype(np.uint8)
        x = x.astype(np.float32)
        if self._resize:
            rows, columns = self._resize
            x = columns @ (rows @ x.reshape(*x.shape[:2], -1)).reshape(len(x), len(rows), *x.shape[2:])
        if self._grey:
            x = (x[..., :3] * LUMA).sum(-1, keepdims=True)
        return xp.rint(x).astype(np.uint8)


def averager(old: int, new: int) -> np.ndarray:
    """Return the (new, old) matrix that gives each new pixel the mean of the area it covers."""
    edges, pixels = np.linspace(0, old, new + 1)[:, None], np.arange(old)
    overlap = np.clip(np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels), 0, None)
    return (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)

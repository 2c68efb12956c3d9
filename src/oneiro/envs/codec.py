"""Translate between an environment's own spaces and the arrays that networks use.

Everything works on batches and takes the array library as `xp`, so host environments, compiled ones and
a loaded agent all run the same code.
"""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import TypeAlias

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError
from oneiro.core.spaces import FlatSpace, Leaf
from oneiro.core.spec import Field, Spec
from oneiro.core.step import Action, Array
from oneiro.envs.images import ImageReader, image_layout
from oneiro.envs.masks import ObservedMask
from oneiro.envs.settings import EnvSettings

Convert: TypeAlias = Callable[[Array, ModuleType], Array]

# Environments write "no bound" as infinity or as the largest float.
_UNBOUNDED = 1e15
_MOST_CLASSES = 100_000


class Codec:
    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, settings: EnvSettings) -> None:
        self.observations = FlatSpace(observation_space, "obs")
        self.actions = FlatSpace(action_space, "action")
        readers = [_reader(key, leaf, settings) for key, leaf in self.observations.leaves.items()]
        writers = [_writer(key, leaf) for key, leaf in self.actions.leaves.items()]
        if (settings.resize or settings.grey) and not any(field.kind == "image" for field, _ in readers):
            raise OneiroError(
                "env.resize and env.grey need an image, and this environment observes none",
                "set env.pixels=true to observe rendered pictures",
            )
        self._frames = settings.frame_stack
        self.readers = {field.key: read for field, read in readers}
        self._write = {field.key: write for field, write in writers}
        self.frame_fields = tuple(field for field, _ in readers)
        obs, action = tuple(map(self._stacked, self.frame_fields)), tuple(field for field, _ in writers)
        self.spec = Spec(obs, action, self._frames, settings.levels)
        self.observed_mask = ObservedMask(self.frame_fields if settings.action_mask else (), action, action_space)

    def read(self, raw: dict[str, Array], xp: ModuleType = np) -> dict[str, Array]:
        """Return fresh arrays that hold one frame of each observation."""
        return {key: read(raw[key], xp) for key, read in self.readers.items()}

    def write(self, action: Action, xp: ModuleType = np) -> dict[str, Array]:
        """Return actions that lie inside the environment's space, in its dtypes."""
        return {key: write(action[key], xp) for key, write in self._write.items()}

    def stack(
        self, stacked: dict[str, Array] | None, frame: dict[str, Array], first: Array, xp: ModuleType = np
    ) -> dict[str, Array]:
        """Push `frame` onto the previous stacks. An episode's first frame fills its whole stack.

        Keys that `frame` lacks are left out, and begin a new stack when they return.
        """
        if self._frames == 1:
            return frame
        result = {}
        for field in (field for field in self.frame_fields if field.key in frame):
            # Images stack along their channels, everything else along a new first axis.
            new, axis = (frame[field.key], -1) if field.kind == "image" else (frame[field.key][:, None], 1)
            result[field.key] = filled = xp.concatenate([new] * self._frames, axis)
            if stacked and field.key in stacked:
                kept = xp.split(stacked[field.key], [new.shape[axis]], axis)[1]
                is_first = first.reshape(-1, *[1] * (new.ndim - 1))
                result[field.key] = xp.where(is_first, filled, xp.concatenate([kept, new], axis))
        return result

    def mask_size(self) -> int:
        """Return how many entries an action mask has: one for each value of each element in turn."""
        if not isinstance(self.actions.space, spaces.Discrete | spaces.MultiDiscrete):
            raise OneiroError(
                "the environment gives an action mask, which only a single Discrete or MultiDiscrete action can take",
                "set env.action_mask=false to train without it",
            )
        return self.spec.action[0].width

    def _stacked(self, field: Field) -> Field:
        if self._frames == 1:
            return field
        if field.kind == "image":
            return replace(field, shape=(*field.shape[:2], field.shape[2] * self._frames))
        return replace(field, shape=(self._frames, *field.shape), classes=field.classes * self._frames)


def _reader(key: str, space: Leaf, settings: EnvSettings) -> tuple[Field, Convert]:
    if not isinstance(space, spaces.Box):
        field, start = _discrete(key, space)
        return field, lambda x, xp: x.astype(np.int32) - start
    if (layout := image_layout(key, space, settings.images)) != "none":
        reader = ImageReader(key, space, layout, settings)
        return Field(key, "image", reader.shape), reader
    return Field(key, "continuous", space.shape), lambda x, xp: x.astype(np.float32)


def _writer(key: str, space: Leaf) -> tuple[Field, Convert]:
    dtype = np.dtype(space.dtype)

    def cast(x: Array, xp: ModuleType) -> Array:
        return x.astype(dtype if xp is np or dtype.itemsize < 8 else f"{dtype.kind}4")  # JAX has 32 bits.

    if not isinstance(space, spaces.Box):
        field, start = _discrete(key, space)
        return field, (lambda x, xp: cast(x + start, xp)) if start.any() else cast

    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    centre, reach = action_range(space)
    whole = dtype.kind != "f"

    def scale(x: Array, xp: ModuleType) -> Array:
        x = xp.minimum(xp.maximum(centre + reach * x, low), high)
        return cast(xp.rint(x) if whole else x, xp)

    return Field(key, "continuous", space.shape), scale


def is_unbounded(space: Leaf) -> bool:
    return isinstance(space, spaces.Box) and bool(
        (np.abs(np.array([space.low, space.high], float)) >= _UNBOUNDED).any()
    )


def action_range(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the value that a policy's 0 stands for, and how far from it its 1 lies."""
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    # A missing bound is placed 2 from the other one, so that actions start inside the space at unit scale.
    bottom = np.where(low > -_UNBOUNDED, low, np.where(high < _UNBOUNDED, high - 2, -1))
    top = np.where(high < _UNBOUNDED, high, bottom + 2)
    return (top + bottom) / 2, (top - bottom) / 2


def first_class(space: Leaf) -> np.ndarray:
    """Return the value that class 0 of a discrete space stands for."""
    return np.asarray(getattr(space, "start", 0), np.int32)


def blank(space: Leaf) -> np.ndarray:
    """Return a stand-in for a value that is missing: zeros as far as the bounds allow, or the first class."""
    nearest = np.clip(0, space.low, space.high) if isinstance(space, spaces.Box) else first_class(space)
    return np.broadcast_to(nearest, space.shape or ()).astype(space.dtype)


def _discrete(key: str, space: Leaf) -> tuple[Field, np.ndarray]:
    if isinstance(space, spaces.Discrete):
        classes = np.asarray(space.n)
    else:
        classes = space.nvec if isinstance(space, spaces.MultiDiscrete) else np.full(space.shape or (), 2)
    if classes.max() > _MOST_CLASSES:
        raise OneiroError(
            f"{key!r} has {classes.max():,} discrete values; more than {_MOST_CLASSES:,} cannot be one-hot",
            "split it into a MultiDiscrete, or make it a Box",
        )
    return Field(key, "discrete", classes.shape, tuple(classes.ravel().tolist())), first_class(space)

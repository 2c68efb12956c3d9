"""A codec backwards: a model's predictions as an environment's observations, and its actions for the model."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
from gymnasium import spaces

from oneiro.core.spaces import FlatSpace, Leaf
from oneiro.core.spec import Field
from oneiro.core.step import Action, Array
from oneiro.envs.codec import Codec, action_range, first_class


class Mirror:
    """Observations are single frames. Images stay as the model saw them: resized, uint8 and channels last."""

    def __init__(self, codec: Codec, predicted: Sequence[Field]) -> None:
        self._codec, original = codec, codec.observations
        keys = {field.key for field in predicted}
        leaves = {
            field.key: spaces.Box(0, 255, field.shape, np.uint8)
            if field.kind == "image"
            else original.leaves[field.key]
            for field in codec.frame_fields
            if field.key in keys
        }
        self.is_whole = len(leaves) == len(original.leaves)
        """Otherwise the space is a flat `Dict` of the keys that are predicted."""
        self.observations = FlatSpace(
            _as_space(original.unflatten(leaves.get)) if self.is_whole else spaces.Dict([*leaves.items()]), "obs"
        )

    def observation(self, obs: dict[str, Array], xp: ModuleType = np) -> dict[str, Array]:
        """Return a flat batch of values inside `observations`, though not always in its dtypes."""

        def convert(space: Leaf, x: Array) -> Array:
            if not isinstance(space, spaces.Box):
                return x + first_class(space)
            whole = np.dtype(space.dtype).kind != "f"
            return xp.clip(xp.rint(x) if whole else x, *_bounds(space)) if x.dtype.kind == "f" else x

        frame = self._codec.spec.newest_frame(obs)
        return {key: convert(space, frame[key]) for key, space in self.observations.leaves.items()}

    def action(self, raw: dict[str, Array], xp: ModuleType = np) -> Action:
        def convert(space: Leaf, x: Array) -> Array:
            if not isinstance(space, spaces.Box):
                return x.astype(np.int32) - first_class(space)
            centre, reach = action_range(space)
            return ((x - centre) / np.where(reach > 0, reach, 1)).astype(np.float32)

        return {key: convert(space, xp.asarray(raw[key])) for key, space in self._codec.actions.leaves.items()}


def _bounds(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the space's bounds in float32, rounded inwards."""
    most = np.finfo(np.float32).max
    low, high = (np.clip(bound.astype(np.float64), -most, most) for bound in (space.low, space.high))
    bottom, top = low.astype(np.float32), high.astype(np.float32)
    return np.where(bottom < low, np.nextafter(bottom, top), bottom), np.where(
        top > high, np.nextafter(top, bottom), top
    )


def _as_space(nested: dict | tuple | Leaf) -> spaces.Space:
    if isinstance(nested, dict):
        return spaces.Dict([(name, _as_space(part)) for name, part in nested.items()])
    return spaces.Tuple(map(_as_space, nested)) if isinstance(nested, tuple) else nested

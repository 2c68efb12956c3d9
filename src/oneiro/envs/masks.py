"""Action masks that an environment gives as part of its observation."""

import itertools
from collections.abc import Sequence
from types import ModuleType

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError
from oneiro.core.spaces import Choices
from oneiro.core.spec import PRESENT, Field
from oneiro.core.step import Action, Array

_NAME = "action_mask"


class ObservedMask:
    """The observation `action_mask` covers a single action, and `NAME/action_mask` the part NAME of a `Dict` one."""

    def __init__(self, obs: Sequence[Field], action: Sequence[Field], space: spaces.Space) -> None:
        self._action, self._sizes = action, {field.key: field.size for field in obs}
        self._widths: dict[str, int] = {}
        self.keys: list[str] = []
        """The observations that are masks."""
        for name, group in itertools.groupby(action, lambda field: field.key.partition("/")[0]):
            key, fields = f"{name}/{_NAME}" if isinstance(space, spaces.Dict | spaces.Tuple) else _NAME, list(group)
            self._widths[key] = sum(field.width for field in fields)
            if key in self._sizes and all(field.kind == "discrete" for field in fields):
                self.keys.append(key)
        self._rows: np.ndarray | slice = slice(None)
        if isinstance(space, Choices) and isinstance(own := space.original, spaces.Discrete):
            self._rows, self._widths[_NAME] = space.rows["action"] - own.start, int(own.n)

    def __call__(self, frame: dict[str, Array], last: Array, xp: ModuleType = np) -> Array | None:
        """Return what each lane may do, given one frame of each observation. At the end, anything if nothing is."""
        if not self.keys:
            return None
        self.check()
        parts = []
        for key, width in self._widths.items():
            part = frame[key].reshape(len(last), -1) > 0.5 if key in self.keys else xp.ones((len(last), width), bool)
            # An agent that has left its game has a blank mask. The game itself checks those of the others.
            may_leave = f"{PRESENT}/{key.partition('/')[0]}" in self._sizes
            parts.append(part | ~part.any(1, keepdims=True) if may_leave else part)
        mask = xp.concatenate(parts, 1)[:, self._rows]
        return mask | (last & is_stuck(mask, self._action))[:, None]

    def check(self) -> None:
        if _NAME in self._sizes and _NAME not in self._widths:
            raise OneiroError(
                f"the observation {_NAME} cannot cover an action with several parts",
                f"give each part its own, such as {next(iter(self._widths))}, or set env.action_mask=false",
            )
        for key in self.keys:
            if self._sizes[key] != self._widths[key]:
                raise OneiroError(
                    f"the observation {key} has {self._sizes[key]} entries for {self._widths[key]} actions",
                    "give it one for each, or set env.action_mask=false to train without it",
                )


def is_stuck(mask: Array, fields: Sequence[Field]) -> Array:
    """Return where a mask, in NumPy or JAX, allows no value for some element of the action."""
    widths = [width for field in fields for width in field.classes or (field.size,)]
    if len(widths) == 1:
        return ~mask.any(-1)
    allowed_so_far = mask.cumsum(-1)[..., np.cumsum(widths) - 1]
    return (allowed_so_far[..., 0] == 0) | (allowed_so_far[..., 1:] == allowed_so_far[..., :-1]).any(-1)


def allows(mask: np.ndarray, action: Action, fields: Sequence[Field]) -> np.ndarray:
    """Return the lanes in which `mask` allows every discrete element of `action`."""
    allowed, start = np.ones(len(mask), bool), 0
    for field in fields:
        if field.kind == "discrete":
            chosen = np.cumsum((start, *field.classes[:-1])) + action[field.key].reshape(len(mask), -1)
            allowed &= np.take_along_axis(mask, chosen, 1).all(1)
        start += field.width
    return allowed

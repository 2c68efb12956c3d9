"""What `HostEnv` needs from simulators that are stepped from Python, wherever they run."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from oneiro.core.step import Action
from oneiro.envs.codec import Codec
from oneiro.envs.faults import (
    NO_ACTION,
    NO_ACTION_FIX,
    NOT_FINITE_FIX,
    OUTSIDE_SPACE_FIX,
    LaneError,
    not_finite,
    outside_space,
)
from oneiro.envs.masks import is_stuck

STEP, IDLE = -1, -2
"""Commands for a lane. Any other command is a seed to reset it with."""

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Outcome(NamedTuple):
    """Fresh arrays for all lanes. A lane that did not step has no reward and neither flag."""

    frame: dict[str, np.ndarray]
    reward: np.ndarray
    terminal: np.ndarray
    last: np.ndarray
    mask: np.ndarray | None
    extras: Mapping[str, np.ndarray] = MappingProxyType({})
    """What a task adds to `Step.extras`."""


class Backend(Protocol):
    codec: Codec
    lanes: int

    def advance(self, commands: list[int], action: Action) -> Outcome: ...

    def close(self) -> None: ...


class Arrival(NamedTuple):
    """Where repeating an episode's actions has led."""

    frame: dict[str, np.ndarray]
    """A batch of one."""
    total: float
    ended: bool


@runtime_checkable
class Returning(Protocol):
    """A `Backend` whose lanes can go back, one at a time, to where any of them has been."""

    def snapshot(self, lane: int) -> bytes:
        """Return the lane's whole state, or nothing if its environment cannot give that."""

    def restore(self, lane: int, snapshot: bytes) -> None: ...

    def reseed(self, lane: int, seed: int) -> None:
        """Give the rest of the lane's episode a new `np_random`."""

    def repeat(self, lane: int, seeds: Sequence[tuple[int, int]], actions: Action) -> Arrival:
        """Reset the lane and take these actions. `seeds` are a `Trail`'s pairs."""


def checked_outcome(
    codec: Codec,
    raw: dict[str, np.ndarray],
    reward: np.ndarray,
    terminal: np.ndarray,
    last: np.ndarray,
    mask: np.ndarray | None,
) -> Outcome:
    """Convert what simulators returned, or raise `LaneError` for a value that cannot be learned from."""
    frame = checked_frame(codec, raw)
    # A reward beyond float32 would be infinite by the time it is learned from.
    if np.count_nonzero(finite := abs(reward) <= _LARGEST_FLOAT32) < len(reward):
        _require(finite, not_finite(None), NOT_FINITE_FIX)
    if mask is not None:
        stuck = is_stuck(mask, codec.spec.action)
        _require(last | ~stuck, NO_ACTION, NO_ACTION_FIX)
        mask = mask | stuck[:, None]
    return Outcome(frame, reward, terminal, last, mask)


def checked_frame(codec: Codec, raw: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Convert a batch of observations, or raise `LaneError` for a value that a network cannot take."""
    frame = codec.read(raw)
    for field in codec.frame_fields:
        key = field.key
        if field.kind == "discrete":
            flat = frame[key].reshape(-1, field.size)
            inside = (flat >= 0) & (flat < field.classes)
            _require(inside, outside_space(key), OUTSIDE_SPACE_FIX)
        elif raw[key].dtype.kind == "f":
            # An image is checked before it is rounded, the rest after float32 may have overflowed.
            _require_finite(raw[key] if field.kind == "image" else frame[key], key)
    return frame


def _require_finite(values: np.ndarray, key: str) -> None:
    if np.count_nonzero(finite := np.isfinite(values)) < values.size:
        _require(finite, not_finite(key), NOT_FINITE_FIX)


def _require(good: np.ndarray, problem: str, fix: str) -> None:
    if np.count_nonzero(good) < good.size:
        raise LaneError(int(np.argwhere(~good)[0, 0]), problem, fix)

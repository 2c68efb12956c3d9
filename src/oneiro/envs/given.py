"""Check the single observations, actions and seeds that users hand to an agent, a model or an environment."""

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError
from oneiro.core.spaces import FlatSpace
from oneiro.core.spec import is_privileged
from oneiro.envs.backend import checked_frame
from oneiro.envs.codec import Codec, blank
from oneiro.envs.faults import LaneError


def checked_observation(codec: Codec, obs: Any, hint: str) -> dict[str, np.ndarray]:
    """Return the frame of one lane, less any privileged keys that `obs` lacks."""
    space = codec.observations
    if isinstance(obs, np.ndarray) and isinstance(space.space, spaces.Dict) and len(space.space) == 1:
        obs = dict.fromkeys(space.space.spaces, obs)  # Such as a frame of a video, whose key the user never chose.
    absent = [field.key for field in codec.spec.privileged if _part(obs, space.paths[field.key]) is None]
    try:
        flat = space.arrays(_completed(space, obs, absent) if absent else obs)
        frame = checked_frame(codec, {key: x[None] for key, x in flat.items()})
        return {key: x for key, x in frame.items() if key not in absent}
    except LaneError as error:
        problem = f"the environment {error.problem}"
    except (ValueError, TypeError, OverflowError) as error:
        problem = str(error)
    raise OneiroError(
        f"the observation does not fit: {problem}", f"give one observation from {codec.observations.space}; {hint}"
    )


@contextlib.contextmanager
def naming_absent_keys() -> Iterator[None]:
    """Explain the failure of a network that was set to read a privileged observation and is given none."""
    try:
        yield
    except KeyError as error:
        if not is_privileged(str(error.args[0])):
            raise
        raise OneiroError(f"the observation has no part {error}, which algo.inputs names", "include it") from None


def checked_action(actions: FlatSpace, action: Any) -> dict[str, np.ndarray]:
    """Return the action flat. JAX clamps an index that is out of range, so a wrong one would pass unnoticed."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        flat = actions.arrays(action)
        if all(
            np.isfinite(flat[key]).all() if isinstance(part, spaces.Box) else part.contains(flat[key])
            for key, part in actions.leaves.items()
        ):
            return flat
    raise OneiroError(f"the action {action!r} does not fit", f"give one from {actions.space}")


def checked_seed(seed: Any) -> int | None:
    if seed is None:
        return None
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise OneiroError(f"the seed cannot be {seed!r}", "give a whole number from 0, or None")
    return int(seed)


def _part(value: Any, path: tuple[Any, ...]) -> Any:
    try:
        return functools.reduce(operator.getitem, path, value)
    except (KeyError, IndexError, TypeError):
        return None


def _completed(space: FlatSpace, obs: Any, absent: list[str]) -> Any:
    parts = {key: blank(space.leaves[key]) if key in absent else _part(obs, path) for key, path in space.paths.items()}
    if lacking := [key for key, part in parts.items() if part is None]:
        raise ValueError(f"it has no part {lacking[0]!r}, which its space promises")
    return space.unflatten(parts.__getitem__)

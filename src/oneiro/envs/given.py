"""Check the single observations, actions and seeds that users hand to an agent, a model or an environment."""

import contextlib
from typing import Any

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError
from oneiro.core.spaces import FlatSpace
from oneiro.envs.backend import checked_frame
from oneiro.envs.codec import Codec
from oneiro.envs.faults import LaneError


def checked_observation(codec: Codec, obs: Any, hint: str) -> dict[str, np.ndarray]:
    """Return the frame of one lane."""
    try:
        return checked_frame(codec, {key: x[None] for key, x in codec.observations.arrays(obs).items()})
    except LaneError as error:
        problem = f"the environment {error.problem}"
    except (ValueError, TypeError, OverflowError) as error:
        problem = str(error)
    raise OneiroError(
        f"the observation does not fit: {problem}", f"give one observation from {codec.observations.space}; {hint}"
    )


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

"""Minari's JSON for spaces and environments, in both directions. Nothing that it names is imported."""

import json
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from oneiro.core.errors import OneiroError
from oneiro.data.columns import check_size

_PLAIN = {"action_repeat": 1, "frame_stack": 1, "pixels": False, "resize": None, "grey": False}
"""The settings of a recipe's `env` under which Gymnasium alone makes the same environment."""


def parse_space(stored: Any) -> spaces.Space | None:
    """Return a space without its text, or None if nothing else is in it."""
    data = json.loads(stored) if isinstance(stored, str | bytes) else stored
    match data and data["type"]:
        case None | "Text":
            return None
        case "Dict" | "Tuple" as kind:
            named = data["subspaces"].items() if kind == "Dict" else enumerate(data["subspaces"])
            parts = {str(name): space for name, part in named if (space := parse_space(part)) is not None}
            if not parts:
                return None
            # A Tuple that lost a member becomes a Dict, so that the others keep their numbers.
            is_tuple = kind == "Tuple" and len(parts) == len(data["subspaces"])
            return spaces.Tuple(parts.values()) if is_tuple else spaces.Dict(parts)
        case "Box":
            shape, dtype = tuple(data["shape"]), np.dtype(data["dtype"])
            check_size(shape, np.float64)
            low, high = (np.broadcast_to(np.array(data[side], dtype), shape).copy() for side in ("low", "high"))
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data.get("start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data.get("dtype", "int64"), start=data.get("start"))
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
    raise OneiroError(f"a space has the unknown type {data['type']}")


def describe_space(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Dict():
            return {"type": "Dict", "subspaces": {name: describe_space(part) for name, part in space.items()}}
        case spaces.Tuple():
            return {"type": "Tuple", "subspaces": [describe_space(part) for part in space]}
        case spaces.Box():
            bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
            return {"type": "Box", "dtype": str(space.dtype), "shape": space.shape, **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "dtype": "int64", "start": int(space.start), "n": int(space.n)}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "dtype": str(space.dtype), **counts}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.n}
    raise TypeError(f"{space} has no JSON form")


def parse_env(stored: Any) -> dict[str, Any] | None:
    """Return an `env_spec` as the `env` section of a recipe."""
    spec = json.loads(stored) if isinstance(stored, str | bytes) else stored
    if not spec or not spec.get("id"):
        return None
    kwargs = {name: value for name, value in (spec.get("kwargs") or {}).items() if name != "render_mode"}
    limit = spec.get("max_episode_steps")
    return {"id": str(spec["id"]), "kwargs": kwargs, "time_limit": int(limit) if limit else None}


def describe_env(env: dict[str, Any] | None) -> str | None:
    """Return the `env_spec` of a recipe's `env` section, unless Gymnasium would make something else of it."""
    if not env or not env.get("id") or ":" in env["id"] or any(env.get(key, x) != x for key, x in _PLAIN.items()):
        return None
    try:
        known = gymnasium.registry.get(env["id"]) or EnvSpec(env["id"])
        kwargs = known.kwargs | (env.get("kwargs") or {})
        limit = env.get("time_limit") or known.max_episode_steps
        return EnvSpec(known.id, known.entry_point, max_episode_steps=limit, kwargs=kwargs).to_json()
    except (gymnasium.error.Error, TypeError, ValueError):  # An id that is not Gymnasium's, or a callable.
        return None

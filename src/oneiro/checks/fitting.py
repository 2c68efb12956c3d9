"""Show the checks' environments to an algorithm in a form that it takes."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformAction, TransformObservation

from oneiro.core.abilities import action_kinds, needs_images
from oneiro.core.registry import ALGORITHMS
from oneiro.envs.make import make_env

_SIDE, _BLOCKS = 16, 4


def fitted(name: str, env: Callable[[], gymnasium.Env]) -> Callable[[], gymnasium.Env]:
    """Return a maker of `env`, whose two discrete actions become the sign of a number, and its states pictures."""

    def make() -> gymnasium.Env:
        made = env()
        if "discrete" not in action_kinds(ALGORITHMS[name]) and not isinstance(made.action_space, Box):
            made = TransformAction(made, lambda push: int(push[0] > 0), Box(-1, 1, (1,)))
        if needs_images(ALGORITHMS[name]):
            made = TransformObservation(made, _picture, Box(0, 255, (_SIDE, _SIDE, 3), np.uint8))
        return made

    return make


def shown(name: str, state: Any) -> Any:
    """Return the observation that `fitted` makes of a state's number."""
    return _picture(state) if needs_images(ALGORITHMS[name]) else state


def state_shown(name: str, obs: Any) -> int:
    """Return the number of the state that an observation is most like."""
    if not needs_images(ALGORITHMS[name]):
        return int(obs)
    return int(np.reshape(obs, (_BLOCKS, _SIDE // _BLOCKS, _BLOCKS, -1)).sum((1, 3)).argmax())


def twins(name: str) -> tuple[dict[str, Any], Callable[[], gymnasium.Env]]:
    """Return the `env` section of a compiled environment that suits the algorithm, and a maker of it on the host."""
    if needs_images(ALGORITHMS[name]):
        section = {"id": "compiled:Catch-v0", "kwargs": {"size": _SIDE}}
        return section, functools.partial(make_env, "compiled:Catch-v0", size=_SIDE)
    original = "CartPole-v1" if "discrete" in action_kinds(ALGORITHMS[name]) else "Pendulum-v1"
    return {"id": f"compiled:{original}"}, functools.partial(make_env, original)


def _picture(state: Any) -> np.ndarray:
    """Light one block, the one that the state numbers."""
    lit = (np.arange(_BLOCKS**2) == np.ravel(state)[0]).reshape(_BLOCKS, _BLOCKS, 1)
    return np.kron(lit, np.full((_SIDE // _BLOCKS, _SIDE // _BLOCKS, 3), 255)).astype(np.uint8)

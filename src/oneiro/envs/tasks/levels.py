"""Which level an episode plays, and a host environment that plays several."""

from collections.abc import Collection, Sequence
from typing import Any

import gymnasium
import numpy as np

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.step import Array
from oneiro.envs.seeds import TRAINING
from oneiro.envs.tasks.settings import Level


def level_of(seed: Array, levels: Sequence[Level], xp: Any = np) -> Array:
    """The seeds of evaluations take the levels in turn, and all others draw one by weight."""
    seed = xp.asarray(seed, np.uint32).reshape(1)  # NumPy warns of overflow in scalars, but not in arrays.
    bits = seed
    for factor in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):
        bits = (bits ^ (bits >> 15)) * np.uint32(factor)
    weights = np.cumsum([level.weight for level in levels])
    edges = np.rint(weights[:-1] / weights[-1] * 2**24).astype(np.uint32)
    return xp.where(seed < TRAINING, (seed % len(levels)).astype(np.int32), ((bits >> 8) >= edges).sum())[0]


def require_alike(made: Sequence[Any], levels: Sequence[Level], *more: str) -> None:
    """Refuse environments or simulators that one agent could not play."""
    for other, level in zip(made, levels, strict=True):
        for name in ("observation_space", "action_space", *more):
            if getattr(other, name) != getattr(made[0], name):
                raise OneiroError(
                    f"the levels {levels[0]} and {level} differ in their {name.replace('_', ' ')}",
                    f"one has {getattr(made[0], name)}, the other {getattr(other, name)}",
                    "mix only levels that agree in that",
                )


def require_state(level: Level, states: object) -> None:
    """Most environments ignore an option that they do not know, and every level would then be the same one."""
    if level.state is None:
        return
    if not isinstance(states, Collection):
        raise OneiroError(
            f"the environment has no start states, such as {level.state}",
            "give the level kwargs or an id in place of a state",
            'a Gymnasium environment of your own lists them in `states`, and takes options["state"] in reset',
        )
    if level.state not in (names := list(map(str, states))):
        raise OneiroError(f"the environment has no start state {level.state}", suggest(level.state, names))


class Levels(gymnasium.Wrapper):
    """Wraps, at each reset, the environment of that episode's level. Several levels may share one."""

    def __init__(self, envs: Sequence[gymnasium.Env], levels: Sequence[Level]) -> None:
        super().__init__(envs[0])
        require_alike(envs, levels)
        for env, level in zip(envs, levels, strict=True):
            require_state(level, env.get_wrapper_attr("states") if env.has_wrapper_attr("states") else None)
        self._envs, self._levels = envs, levels

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        level = level_of(seed or 0, self._levels)
        self.env, state = self._envs[level], self._levels[level].state
        return self.env.reset(seed=seed, options=options if state is None else {"state": state} | (options or {}))

    def close(self) -> None:
        for env in {id(env): env for env in self._envs}.values():
            env.close()

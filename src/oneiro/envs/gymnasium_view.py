"""A compiled simulator behind Gymnasium's interface."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import numpy as np

from oneiro.core.interfaces import PyTree, Simulator
from oneiro.core.spaces import FlatSpace
from oneiro.core.step import Array
from oneiro.envs.given import checked_action
from oneiro.envs.keys import DYNAMICS, RESET, episode_key
from oneiro.envs.settings import EnvSettings


class GymnasiumView(gymnasium.Env):
    """A seed and actions give the same episode here as in a lane of the compiled environment."""

    def __init__(self, simulator: Simulator, time_limit: int | None = None) -> None:
        self._simulator, self._time_limit = simulator, time_limit or simulator.time_limit
        self.observation_space = simulator.observation_space
        self.action_space = simulator.action_space
        self._observations = FlatSpace(self.observation_space, "obs")
        self._actions = FlatSpace(self.action_space, "action")
        self._reset, self._step = jax.jit(self._pure_reset), jax.jit(self._pure_step)
        self._state: PyTree = None
        if hasattr(simulator, "render"):
            self.render_mode = "rgb_array"
            self.metadata = {"render_modes": ["rgb_array"], "render_fps": getattr(simulator, "render_fps", None)}
        if meanings := getattr(simulator, "get_action_meanings", None):
            self.get_action_meanings = meanings

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._seed = np.uint32((self.np_random.integers(2**32) if seed is None else seed) % 2**32)
        self._elapsed = 0
        self._state, seen = self._reset(self._seed)
        return self._to_host(*seen)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        action = self._actions.unflatten(checked_action(self._actions, action).__getitem__)
        self._state, seen, reward, terminal, cut = self._step(self._state, action, self._seed, self._elapsed)
        self._elapsed += 1
        obs, info = self._to_host(*seen)
        return obs, float(reward), bool(terminal), bool(cut) or self._elapsed == self._time_limit, info

    def render(self) -> Any:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset before render")
        draw = getattr(self._simulator, "render", None)
        return draw(self._state) if draw else None

    def close(self) -> None:
        if close := getattr(self._simulator, "close", None):
            close()

    def _pure_reset(self, seed: Array) -> PyTree:
        state = self._simulator.reset(episode_key(RESET, seed))
        return state, self._see(state)

    def _pure_step(self, state: PyTree, action: Any, seed: Array, elapsed: Array) -> PyTree:
        state, reward, terminal = self._simulator.step(state, action, episode_key(DYNAMICS, seed, elapsed))
        truncated = getattr(self._simulator, "truncated", None)
        return state, self._see(state), reward, terminal, truncated(state) if truncated else False

    def _see(self, state: PyTree) -> PyTree:
        mask, info = (getattr(self._simulator, name, None) for name in ("action_mask", "info"))
        obs = self._observations.flatten(self._simulator.observe(state))
        return obs, mask(state) if mask else None, info(state) if info else {}

    def _to_host(self, obs: dict[str, Array], mask: Array | None, numbers: dict[str, Array]) -> tuple[Any, dict]:
        info = {key: np.asarray(number).item() for key, number in numbers.items()}
        if mask is not None:
            info["action_mask"] = np.array(mask, np.int8)
        return self._observations.value(obs), info


def on_the_host(
    simulator: Simulator, factory: Callable[[], Simulator], settings: EnvSettings
) -> tuple[GymnasiumView, Callable[[], GymnasiumView]]:
    """Return a view of what `factory` has made, and a factory of more views, for lanes that the host has to draw."""
    view = GymnasiumView(simulator, settings.time_limit)
    if settings.workers:
        return view, lambda: GymnasiumView(factory(), settings.time_limit)
    # Copies share the simulator and its compiled functions, which can take a minute to make.
    return copy.copy(view), functools.partial(copy.copy, view)

"""Craftax as a `Simulator`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from craftax.craftax_env import make_craftax_env_from_params
from gymnasium import spaces

from oneiro.core.interfaces import PyTree
from oneiro.core.settings import Count
from oneiro.core.step import Array
from oneiro.envs.suites.overrides import checked

_NEVER = 2**31 - 1
_VITALS = ("health", "food", "drink", "energy", "mana", "xp", "level")


class CraftaxGame:
    """Both views step the symbolic game. The pixel view is Craftax's own picture of its state."""

    heavy = True
    render_fps = 5

    def __init__(self, *, classic: bool, pixels: bool, changes: Mapping[str, Any]) -> None:
        self._package = "craftax.craftax_classic" if classic else "craftax.craftax"
        self._constants = import_module(f"{self._package}.constants")
        usual = make_craftax_env_from_params(classic, symbolic=True, auto_reset=False)
        rules, sizes = usual.default_params, usual.static_env_params
        defaults = {key: value for key, value in (vars(rules) | vars(sizes)).items() if key != "fractal_noise_angles"}
        chosen = checked(changes, defaults, max_timesteps=Count, day_length=Count, map_size=tuple[Count, Count])
        # Craftax reports its time limit as it does a death, so it is given none.
        self.time_limit, chosen["max_timesteps"] = chosen["max_timesteps"], _NEVER
        self._rules, sizes = (
            dataclasses.replace(part, **{key: chosen[key] for key in chosen.keys() & vars(part)})
            for part in (rules, sizes)
        )
        self._env = type(usual)(sizes)
        # Tracing these takes seconds, and `jit` remembers it.
        self.reset, self.step = jax.jit(self._reset), jax.jit(self._step)

        self.observe = _painter(self._package, self._constants.BLOCK_PIXEL_SIZE_AGENT) if pixels else self._env.get_obs
        shape = jax.eval_shape(lambda key: self.observe(self.reset(key)), jax.random.key(0)).shape
        # Craftax declares 0 to 1 for symbols too, but experience points, for one, pass that.
        self.observation_space = spaces.Box(0, 255, shape, np.uint8) if pixels else spaces.Box(-np.inf, np.inf, shape)
        self.action_space: spaces.Space = spaces.Discrete(self._env.num_actions)

    def info(self, state: PyTree) -> dict[str, Array]:
        parts = {name: getattr(state, f"player_{name}", None) for name in _VITALS}
        parts |= {f"inventory/{name}": count for name, count in vars(state.inventory).items()}
        for achievement in self._constants.Achievement:
            parts[f"achievements/{achievement.name.lower()}"] = state.achievements[achievement.value].astype(int)
        return {name: x for name, x in parts.items() if x is not None and jnp.ndim(x) == 0}

    def render(self, state: PyTree) -> np.ndarray:
        return np.array(_painter(self._package, self._constants.BLOCK_PIXEL_SIZE_IMG)(state))

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self._constants.Action]

    def _reset(self, key: Array) -> PyTree:
        return self._env.reset_env(jax.random.key_data(key), self._rules)[1]

    def _step(self, state: PyTree, action: Array, key: Array) -> tuple[PyTree, Array, Array]:
        return self._env.step_env(jax.random.key_data(key), state, action, self._rules)[1:4]


@functools.cache
def _painter(package: str, tile: int) -> Callable[[PyTree], Array]:
    """Left alone, Craftax prepares three sizes of tile and keeps them as a pickle inside its installation."""
    renderer = import_module(f"{package}.renderer")
    textures = {tile: renderer.load_all_textures_given_size(tile)}
    with mock.patch.object(renderer, "load_all_textures", lambda: textures):
        paint = renderer.make_craftax_pixel_renderer(tile)
    return jax.jit(lambda state: jnp.clip(jnp.rint(paint(state)), 0, 255).astype(jnp.uint8))

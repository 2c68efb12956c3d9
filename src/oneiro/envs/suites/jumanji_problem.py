"""A Jumanji environment as a `Simulator`."""

import copy
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jumanji import specs
from jumanji.viewer import MatplotlibViewer
from matplotlib.backends.backend_agg import FigureCanvasAgg

from oneiro.core.interfaces import PyTree
from oneiro.core.step import Array

_NEVER = 2**31 - 1
_MOST_CLASSES = 64
_CLOCKS = ("step_count", "step")
_MASK = "action_mask"


class Standing(NamedTuple):
    state: PyTree
    observation: PyTree
    extras: dict[str, Array]


class Problem:
    """Several agents are played as one team: their actions are one action, and their rewards are summed."""

    heavy = True
    render_fps = 5

    def __init__(self, env: Any, size: int) -> None:
        self._env, self._size = env, size
        self.time_limit = getattr(env, "time_limit", None)
        self._endless = _without_time_limit(env)
        # Some environments write into the state that they are given. Behind `jit`, that is a copy.
        self.reset, self.step = jax.jit(self._reset), jax.jit(self._step)

        parts = dict(env.observation_spec._specs)
        mask = parts.pop(_MASK, None)
        if type(env).__name__ == "TSP":  # It starts at -1, which its own spec leaves out.
            parts["position"] = specs.BoundedArray((), jnp.int32, -1, env.num_cities - 1)
        self.observation_space = spaces.Dict({name: _space(name, part) for name, part in parts.items()})
        self._action_dtype = env.action_spec.dtype
        self.action_space, self._joint = _actions(env.action_spec, mask and mask.shape)
        if mask:
            self.action_mask = self._action_mask

    def observe(self, state: Standing) -> Any:
        return _value(self.observation_space, state.observation)

    def info(self, state: Standing) -> dict[str, Array]:
        return state.extras

    def render(self, state: Standing) -> np.ndarray:
        """Catch the figure that the environment's viewer would show in a window."""
        viewer = next(part for part in vars(self._env).values() if isinstance(part, MatplotlibViewer))
        unseen, display = functools.partial(viewer._get_fig_ax, show=False), mock.Mock()
        with mock.patch.multiple(viewer, _get_fig_ax=unseen, _display=display):
            self._env.render(state.state)
        figure = display.call_args.args[0]
        figure.set_dpi(self._size / figure.get_figwidth())
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.array(canvas.buffer_rgba())[..., :3].copy()

    def close(self) -> None:
        self._env.close()

    def _reset(self, key: Array) -> Standing:
        return _standing(*self._env.reset(jax.random.key_data(key)))

    def _step(self, state: Standing, action: Array, key: Array) -> tuple[Standing, Array, Array]:
        if self._joint:
            action = jnp.stack(jnp.unravel_index(action, self._joint))
        after, timestep = self._endless.step(state.state, action.astype(self._action_dtype))
        return _standing(after, timestep), timestep.reward.sum().astype(jnp.float32), timestep.last()

    def _action_mask(self, state: Standing) -> Array:
        mask = state.observation.action_mask.astype(bool).reshape(*self.action_space.shape, -1)
        # Some episodes go on when nothing is allowed, and any action will then do.
        return (mask | ~mask.any(-1, keepdims=True)).ravel()


def _without_time_limit(env: Any) -> Any:
    """Nearly all of Jumanji reports its time limit as a termination, so steps are taken in a copy that has none."""
    endless = copy.copy(env)
    endless.time_limit = _NEVER
    if type(env).__name__ == "SearchAndRescue":  # Its rewards shrink towards the real limit.
        endless._reward_fn = lambda found, step, _: env._reward_fn(found, step, env.time_limit)
    return endless


def _standing(state: PyTree, timestep: Any) -> Standing:
    extras = {name: jnp.asarray(x, jnp.float32) for name, x in timestep.extras.items() if jnp.ndim(x) == 0}
    return Standing(state, timestep.observation, extras)


def _actions(spec: Any, mask_shape: tuple[int, ...] | None) -> tuple[Any, tuple[int, ...] | None]:
    """Return the action space, and the sizes of the choices that it numbers as one, if it does."""
    if np.dtype(spec.dtype).kind == "f":
        return _space("action", spec), None
    if spec.shape == ():
        return spaces.Discrete(int(spec.num_values)), None
    if mask_shape is None:
        return spaces.MultiDiscrete(np.asarray(spec.num_values)), None
    # Such a mask rules on combinations, as of a cell and a digit, which independent choices could not honour.
    if mask_shape == tuple(np.ravel(getattr(spec, "num_values", ()))):
        return spaces.Discrete(math.prod(mask_shape)), mask_shape
    return spaces.MultiDiscrete(np.full(spec.shape, mask_shape[-1])), None


def _space(name: str, spec: Any) -> spaces.Space:
    """Whole numbers with few values name things, such as what a cell holds, so they are classes. Clocks are not."""
    if not isinstance(spec, specs.Array):
        return spaces.Dict({key: _space(key, part) for key, part in spec._specs.items()})
    shape = spec.shape or (1,)
    if not isinstance(spec, specs.BoundedArray) or name in _CLOCKS:
        return spaces.Box(-np.inf, np.inf, shape)
    low, high = (np.broadcast_to(bound, shape).astype(np.float32) for bound in (spec.minimum, spec.maximum))
    if np.dtype(spec.dtype).kind == "f" or (high - low).max() >= _MOST_CLASSES:
        return spaces.Box(low, high)
    return spaces.MultiDiscrete((high - low + 1).astype(np.int32), np.int32, start=low.astype(np.int32))


def _value(space: spaces.Space, value: Any) -> Any:
    if isinstance(space, Mapping):
        return {name: _value(part, getattr(value, name)) for name, part in space.items()}
    return jnp.asarray(value, space.dtype).reshape(space.shape)

"""What MuJoCo Playground and Brax share: their environments have the same form, and a MuJoCo model to draw."""

from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from oneiro.core.interfaces import PyTree
from oneiro.core.step import Array
from oneiro.envs.suites.mujoco_camera import Camera
from oneiro.envs.suites.randomisation import Draw


class Scene(NamedTuple):
    task: PyTree
    """The library's own state."""
    changes: dict[str, Array]
    """The model's fields that were drawn for this episode."""


class Physics:
    """A `Simulator` of an environment without wrappers, which keeps its model in the attribute `model_name`.

    `pose` gives, for one of its states, the fields of `MjData` that a picture depends on.
    """

    heavy = True

    def __init__(
        self, env: Any, model_name: str, time_limit: int, draw: Draw | None, camera: Camera, pose: Callable[[Any], dict]
    ) -> None:
        self._env, self._model_name, self._draw, self._camera, self._pose = env, model_name, draw, camera, pose
        self.time_limit = time_limit
        self.render_fps = round(1 / float(env.dt), 3)
        # Tasks write into the dicts of the state that they are given. Behind `jit`, those are copies.
        self.reset, self.step = jax.jit(self._reset), jax.jit(self._step)
        boxes = jax.tree.map(
            lambda x: spaces.Box(-np.inf, np.inf, x.shape), jax.eval_shape(self.reset, jax.random.key(0)).task.obs
        )
        self.observation_space = spaces.Dict(boxes) if isinstance(boxes, dict) else boxes
        self.action_space = spaces.Box(-1, 1, (env.action_size,))

    def observe(self, state: Scene) -> Any:
        return state.task.obs

    def info(self, state: Scene) -> dict[str, Array]:
        return {name: x for name, x in state.task.metrics.items() if jnp.ndim(x) == 0}

    def render(self, state: Scene) -> np.ndarray:
        return self._camera.picture(self._pose(state.task))

    def close(self) -> None:
        self._camera.close()

    def _reset(self, key: Array) -> Scene:
        key = jax.random.key_data(key)
        changes = self._draw(jax.random.fold_in(key, 2**31)) if self._draw else {}
        with self._model_with(changes):
            return Scene(self._env.reset(key), changes)

    def _step(self, state: Scene, action: Array, key: Array) -> tuple[Scene, Array, Array]:
        with self._model_with(state.changes):
            task = self._env.step(state.task, action)
        return Scene(task, state.changes), task.reward, task.done > 0

    def _model_with(self, changes: dict[str, Array]) -> Any:
        # A copy of the environment would not do: some hold methods that are bound to the original.
        return mock.patch.object(
            self._env, self._model_name, getattr(self._env, self._model_name).tree_replace(changes)
        )

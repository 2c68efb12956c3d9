"""The `dmc:` suite: DeepMind Control (Tassa et al., 2018), as `dmc:domain-task`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium import spaces

from oneiro.core import settings
from oneiro.core.settings import NOT_BOOLEAN, Count
from oneiro.envs.suites.mujoco_camera import require_camera
from oneiro.envs.suites.mujoco_pictures import require_opengl
from oneiro.envs.suites.opengl import import_with_opengl


def _tasks() -> ModuleType:
    # Its rendering thread can deadlock when the garbage collector frees a context.
    os.environ.setdefault("DISABLE_RENDER_THREAD_OFFLOADING", "1")
    return import_with_opengl("dm_control.suite", "dmc")


@dataclass(frozen=True, kw_only=True)
class View:
    size: Count = 64
    """The side of what `render` gives."""
    camera: Annotated[int, NOT_BOOLEAN] | str | None = None
    """A number or a name; -1 is the free camera."""


class ControlTask(gymnasium.Env):
    """Observes the task's state. `render` gives the picture that `env.pixels` puts in its place."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, name: str, view: View) -> None:
        domain, _, task = name.partition("-")
        self._env = _tasks().load(domain, task)
        self._size = view.size
        self._camera = (2 if domain == "quadruped" else 0) if view.camera is None else view.camera
        if view.camera is not None:
            require_camera(self._env.physics.model.ptr, view.camera)
        self.observation_space = spaces.Dict(
            {
                key: spaces.Box(-np.inf, np.inf, spec.shape or (1,))
                for key, spec in self._env.observation_spec().items()
                if np.prod(spec.shape)
            }
        )
        bounds = self._env.action_spec()
        self.action_space = spaces.Box(bounds.minimum.astype(np.float32), bounds.maximum.astype(np.float32))
        self._keys = tuple(self.observation_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, np.ndarray], dict]:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return self._observe(self._env.reset()), {}

    def step(self, action: np.ndarray) -> tuple[dict[str, np.ndarray], float, bool, bool, dict]:
        result = self._env.step(action)
        terminated = bool(result.last() and result.discount == 0)
        return self._observe(result), float(result.reward), terminated, result.last() and not terminated, {}

    def render(self) -> Any:
        require_opengl()
        return self._env.physics.render(self._size, self._size, camera_id=self._camera).copy()

    def close(self) -> None:
        self._env.physics.free()

    def _observe(self, result: Any) -> dict[str, np.ndarray]:
        return {key: np.array(result.observation[key], np.float32, ndmin=1) for key in self._keys}


class _ControlSuite:
    """DeepMind Control, from state or pixels."""

    extra, package = "dmc", "dm_control"

    def names(self) -> Sequence[str]:
        return [f"{domain}-{task}" for domain, task in _tasks().ALL_TASKS]

    def make(self, name: str, **kwargs: Any) -> ControlTask:
        return ControlTask(name, settings.build(View, kwargs, prefix="env.kwargs."))


SUITE = _ControlSuite()

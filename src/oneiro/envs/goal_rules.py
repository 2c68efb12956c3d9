"""A goal-conditioned environment's own `compute_reward` and `compute_terminated`, for hindsight."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.errors import OneiroError, TrainingError, describe
from oneiro.core.replay import ACHIEVED, DESIRED
from oneiro.core.step import Array
from oneiro.envs.codec import Codec, first_class
from oneiro.envs.make import Factory, open_bare
from oneiro.envs.settings import EnvSettings

_OR_NONE = "or set algo.hindsight=0"
_PROBED = 5


class OwnRules:
    """`GoalRules`. A simulator's methods are traced, and a Gymnasium environment's get whole batches if they can."""

    def __init__(self, env: Any, codec: Codec) -> None:
        self._env, self._space = env, codec.observations.leaves[DESIRED]
        self._traced: dict[str, Callable[..., Array]] = {}
        self._batched: set[str] = set()
        self._methods = {
            name: found for name in ("compute_reward", "compute_terminated") if (found := _method(env, name))
        }
        if "compute_reward" not in self._methods:
            raise OneiroError(
                "hindsight needs the environment's compute_reward, and it has none",
                f"add compute_reward(achieved_goal, desired_goal, info), {_OR_NONE}",
            )
        for name in self._methods:
            self._probe(name)

    def reward(self, achieved: Array, desired: Array) -> Array:
        return self._call("compute_reward", achieved, desired).astype(np.float32)

    def ends(self, achieved: Array, desired: Array) -> Array:
        if "compute_terminated" not in self._methods:
            return np.zeros(len(achieved), bool)
        return self._call("compute_terminated", achieved, desired).astype(bool)

    def _call(self, name: str, *goals: Array) -> Array:
        own = [goal + first_class(self._space) if goal.dtype.kind == "i" else goal for goal in goals]
        if name in self._traced:
            result = self._traced[name](*own)
            return np.asarray(result) if isinstance(own[0], np.ndarray) else result
        achieved, desired = (goal.astype(self._space.dtype) for goal in own)
        try:
            return self._on_host(name, achieved, desired, name in self._batched)
        except Exception as error:
            raise TrainingError(f"the environment's {name} raised {describe(error)}") from error

    def _on_host(self, name: str, achieved: Array, desired: Array, batched: bool) -> np.ndarray:
        method = self._methods[name]
        if batched:
            return np.broadcast_to(method(achieved, desired, np.full(len(achieved), {})), len(achieved))
        return np.array([method(*pair, {}) for pair in zip(achieved, desired, strict=True)]).reshape(len(achieved))

    def _probe(self, name: str) -> None:
        """Fail now if the method cannot be used, and find out whether a batch gives what its rows give singly."""
        self._space.seed(0)
        achieved = np.array([self._space.sample() for _ in range(_PROBED)])
        desired = achieved[[0, 0, 2, 2, 3]]  # Some are reached, and some not.
        try:
            if not isinstance(self._env, gymnasium.Env):
                method = self._methods[name]
                self._traced[name] = jax.jit(jax.vmap(lambda *pair: jnp.reshape(method(*pair, {}), ())))
                self._traced[name].eval_shape(achieved, desired)  # type: ignore[attr-defined]
                return
            singly = self._on_host(name, achieved, desired, batched=False).astype(float)
        except Exception as error:
            raise OneiroError(
                f"the environment's {name} failed with {describe(error)}",
                f"it must give one number from the two goals, since the replay keeps no info; mend it, {_OR_NONE}",
            ) from error
        with contextlib.suppress(Exception):  # Whatever it makes of a batch, the rows can still be given singly.
            if np.allclose(self._on_host(name, achieved, desired, batched=True), singly):
                self._batched.add(name)


def _method(env: Any, name: str) -> Callable[..., Any] | None:
    if isinstance(env, gymnasium.Env):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    return getattr(env, name, None)


@contextlib.contextmanager
def open_goal_rules(
    settings: EnvSettings, factory: Factory | None, run_folder: Path | None, codec: Codec
) -> Iterator[OwnRules]:
    """Open one more environment, which is never stepped, to ask."""
    changes = {
        "task": settings.task,
        "action_repeat": settings.action_repeat > 1,
        "frame_stack": settings.frame_stack > 1,
    }
    if changed := [name for name, applies in changes.items() if applies]:
        raise OneiroError(f"hindsight cannot relabel under env.{changed[0]}", f"leave that out, {_OR_NONE}")
    forms = {field.key: (field.kind, field.shape) for field in codec.spec.obs if field.kind != "image"}
    if ACHIEVED not in forms or forms[ACHIEVED] != forms.get(DESIRED):
        raise OneiroError(
            f"hindsight needs the observations {ACHIEVED} and {DESIRED}, alike and not pictures, and this environment "
            f"has [{'; '.join(map(str, codec.spec.obs))}]",
            f"choose a goal-conditioned one such as robotics:FetchReach-v4, {_OR_NONE}",
        )
    with open_bare(settings, factory, run_folder) as env:
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise OneiroError("hindsight cannot reach into a vector environment", f"give a single one, {_OR_NONE}")
        if isinstance(env, gymnasium.Env):
            env.reset(seed=0)  # Its methods may read what a reset sets up.
        yield OwnRules(env, codec)

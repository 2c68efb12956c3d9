"""A task on a vector environment."""

import math
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from oneiro.core.errors import OneiroError
from oneiro.core.step import Action
from oneiro.envs.backend import Outcome
from oneiro.envs.settings import EnvSettings
from oneiro.envs.tasks.actions import action_table, table_mask
from oneiro.envs.tasks.referee import Referee, Standing, is_whole
from oneiro.envs.tasks.settings import Task
from oneiro.envs.tasks.signals import Sensor, input_values, signal_fault, space_with_inputs, with_inputs
from oneiro.envs.vector import VectorLanes

_SINGLE = "give a callable that makes one environment"


class TaskLanes:
    """A `Backend`."""

    def __init__(self, env: VectorEnv, settings: EnvSettings, task: Task) -> None:
        self._env = _TaskVector(env, task)
        self._inner = VectorLanes(self._env, settings)
        self.codec, self.lanes, self.close = self._inner.codec, self._inner.lanes, self._inner.close
        if not self._inner.resets_lanes and any(each.ends and each.when for each in task.endings.values()):
            raise OneiroError(
                "this vector environment cannot reset one lane alone, so a task cannot end its episodes",
                f"set the outcome's `ends` to false, or {_SINGLE}",
            )
        self._env.rehearse()

    def advance(self, commands: list[int], action: Action) -> Outcome:
        return self._inner.advance(commands, action)._replace(extras=self._env.extras())


class _TaskVector(VectorWrapper):
    """What `TaskEnv` and `ShowSignals` are to a single environment."""

    def __init__(self, env: VectorEnv, task: Task) -> None:
        super().__init__(env)
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        if self._mode == AutoresetMode.SAME_STEP:
            raise OneiroError(
                "a task cannot follow a vector environment that resets within a step",
                f"create it with autoreset_mode=NEXT_STEP, or {_SINGLE}",
            )
        self._task, self._referee, self._zeros = task, Referee(task, np), np.zeros(env.num_envs)
        self._sensor = Sensor(task.signals, env.single_observation_space, self._zeros.__add__, (env.num_envs,))
        self._table = action_table(task, env.single_action_space)
        if self._table is not None:
            self.single_action_space, self.action_space = self._table, batch_space(self._table, env.num_envs)
        if task.inputs:
            self.single_observation_space = space_with_inputs(env.single_observation_space, len(task.inputs))
            self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self._standing = self._referee.begin(dict.fromkeys(task.signals, self._zeros), self._zeros)
        self._restarting = np.zeros(env.num_envs, bool)

    def rehearse(self) -> None:
        """A signal that does not exist is refused at the first step, so take one if the reset lacks any."""
        self.reset(seed=0)
        if np.isnan(list(self._standing.signals.values())).any():
            self.step(self.action_space.sample())

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        lanes = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        obs, info = self.env.reset(seed=seed, options=options)
        self._begin(lanes, self._read(obs, info, first=True))
        self._restarting = self._restarting & ~lanes
        return self._shown(obs), self._masked(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict]:
        obs, paid, terminated, truncated, info = self.env.step(
            actions if self._table is None else self._table.chosen(actions)
        )
        fresh, terminated, truncated = self._restarting, np.array(terminated, bool), np.array(truncated, bool)
        readings = self._read(obs, info, first=bool(fresh.all()))
        for name, values in readings.items():
            if not (np.isfinite(values) | fresh).all():
                raise signal_fault(name)
        self._standing, reward, terminal, last = self._referee.judge(
            self._standing, readings, self._zeros + paid, terminated, truncated
        )
        if fresh.any():
            self._begin(fresh, readings)
        self._restarting = (terminated | truncated) & (self._mode == AutoresetMode.NEXT_STEP)
        flags = terminal & ~fresh, last & ~terminal & ~fresh
        return self._shown(obs), np.where(fresh, 0, reward), *flags, self._masked(info)

    def extras(self) -> dict[str, np.ndarray]:
        extras = self._referee.extras(self._standing)
        return {key: value.astype(np.int32) if is_whole(key) else value for key, value in extras.items()}

    def _begin(self, lanes: np.ndarray, readings: dict[str, np.ndarray]) -> None:
        def select(new: Any, old: Any) -> Any:
            return (
                {key: select(new[key], old[key]) for key in new} if isinstance(new, dict) else np.where(lanes, new, old)
            )

        self._standing = Standing(*map(select, self._referee.begin(readings, self._zeros), self._standing))

    def _read(self, obs: Any, info: dict[str, Any], *, first: bool) -> dict[str, np.ndarray]:
        readings = self._sensor.read(obs, info, first=first)
        for name, signal in self._task.signals.items():
            # A vector environment fills in zeros for the lanes that gave no such key, and says which did.
            if signal.info and (given := info.get(f"_{signal.info}")) is not None:
                readings[name] = np.where(given, readings[name], math.nan if signal.default is None else signal.default)
        return readings

    def _shown(self, obs: Any) -> Any:
        if not self._task.inputs:
            return obs
        inputs = input_values(self._standing.signals, self._task.inputs)
        return with_inputs(obs, self.env.single_observation_space, inputs)

    def _masked(self, info: dict[str, Any]) -> dict[str, Any]:
        if self._table is None or "action_mask" not in info:
            return info
        return info | {"action_mask": table_mask(self._table, np.asarray(info["action_mask"]))}

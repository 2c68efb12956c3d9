"""A task on one Gymnasium environment."""

import math
from typing import Any

import gymnasium
import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.envs.gymnasium_ids import explain_failure
from oneiro.envs.tasks.actions import action_table, table_mask
from oneiro.envs.tasks.levels import level_of
from oneiro.envs.tasks.referee import NUMBERS, Referee
from oneiro.envs.tasks.settings import Task
from oneiro.envs.tasks.signals import Sensor, input_values, signal_fault, space_with_inputs, with_inputs

REPORT = "oneiro_task"
"""The key in `info` of what a task adds to `Step.extras`."""


class TaskEnv(gymnasium.Wrapper):
    """Pays the task's reward, ends at its outcomes and takes actions from its table."""

    def __init__(self, env: gymnasium.Env, task: Task, *, masks: bool = True) -> None:
        super().__init__(env)
        self._referee, self._sensor = Referee(task, NUMBERS), Sensor(task.signals, env.observation_space)
        self._table = action_table(task, env.action_space, action_names(env))
        if self._table is not None:
            self.action_space = self._table
        self._levels, self._masks = task.levels, masks and self._table is not None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._get_ram = _attribute(self.env, "get_ram") if self._sensor.needs_ram else None
        self._level = {"level": int(level_of(seed or 0, self._levels))} if self._levels else {}
        readings = self._sensor.read(obs, info, self._get_ram and self._get_ram(), first=True)
        self.task_standing = self._referee.begin(readings, 0.0)
        return obs, self._reported(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        obs, paid, terminated, truncated, info = self.env.step(
            action if self._table is None else self._table.chosen(action)
        )
        readings = self._sensor.read(obs, info, self._get_ram and self._get_ram())
        for name, value in readings.items():
            if not math.isfinite(value):
                raise signal_fault(name)
        paid = paid if type(paid) is float else float(np.asarray(paid).item())
        self.task_standing, reward, terminal, last = self._referee.judge(
            self.task_standing, readings, paid, bool(terminated), bool(truncated)
        )
        return obs, reward, terminal, last and not terminal, self._reported(info)

    def _reported(self, info: dict[str, Any]) -> dict[str, Any]:
        info = info | {REPORT: self._referee.extras(self.task_standing) | self._level}
        if self._masks and self._table is not None and info.get("action_mask") is not None:
            info["action_mask"] = table_mask(self._table, np.asarray(info["action_mask"]))
        return info


class ShowSignals(gymnasium.ObservationWrapper):
    """Adds a task's inputs to the observation. It is apart from `TaskEnv`, since pictures may replace that between."""

    def __init__(self, env: gymnasium.Env, ruled: TaskEnv, task: Task) -> None:
        super().__init__(env)
        self._ruled, self._names = ruled, task.inputs
        self.observation_space = space_with_inputs(env.observation_space, len(task.inputs))

    def observation(self, observation: Any) -> dict[str, Any]:
        inputs = input_values(self._ruled.task_standing.signals, self._names)
        return with_inputs(observation, self.env.observation_space, inputs)


def rehearse(env: gymnasium.Env, task: Task) -> None:
    """Start every level and take a step, so that a signal or a state that does not exist is refused at once."""
    if not (task.signals or task.levels):
        return
    for seed in range(len(task.levels) or 1):
        try:
            mask = env.reset(seed=seed)[1].get("action_mask")
            env.action_space.seed(seed)
            is_masked = mask is not None and isinstance(env.action_space, gymnasium.spaces.Discrete)
            env.step(env.action_space.sample(np.asarray(mask, np.int8) if is_masked else None))
        except OneiroError:
            raise
        except Exception as error:
            subject = f"the level {task.levels[seed]}" if task.levels else "the task"
            raise explain_failure(f"starting {subject}", error) from error


def action_names(env: gymnasium.Env) -> list[str]:
    """Return the names of an environment's buttons, or of the values of its discrete action, if it has any."""
    if isinstance(env.action_space, gymnasium.spaces.MultiBinary):
        return list(map(str, _attribute(env, "buttons") or ()))
    meanings = _attribute(env, "get_action_meanings")
    return list(map(str, meanings())) if meanings else []


def _attribute(env: gymnasium.Env, name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None

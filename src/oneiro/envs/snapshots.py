"""Snapshots of a Gymnasium environment that has `snapshot()` and `restore(snapshot)`, with its wrappers."""

import json
from typing import Any

import gymnasium
from gymnasium import wrappers

from oneiro.envs.tasks.referee import Standing
from oneiro.envs.tasks.single import ShowSignals, TaskEnv

_FORGETFUL = (
    wrappers.AddRenderObservation,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RepeatAction,
    wrappers.TransformReward,
    ShowSignals,
)
"""Wrappers that remember nothing of an episode."""


class Snapshots:
    """A snapshot is a line of JSON for the wrappers and for `np_random`, then the environment's own bytes."""

    def __init__(self, env: gymnasium.Env) -> None:
        layers: list[Any] = [env]
        while isinstance(layers[-1], gymnasium.Wrapper):
            layers.append(layers[-1].env)
        self._inner = layers.pop()
        self._limits = [layer for layer in layers if type(layer) is wrappers.TimeLimit]
        self._tasks = [layer for layer in layers if type(layer) is TaskEnv]
        is_known = all(type(layer) in (*_FORGETFUL, wrappers.TimeLimit, TaskEnv) for layer in layers)
        self._works = is_known and all(callable(getattr(self._inner, name, None)) for name in ("snapshot", "restore"))

    def take(self) -> bytes:
        """Return nothing if the environment has no snapshots, or if another wrapper might remember something."""
        if not self._works:
            return b""
        if not isinstance(own := self._inner.snapshot(), bytes):
            raise TypeError(f"snapshot() must return bytes, not {type(own).__name__}")
        around = {
            "random": self._inner.np_random.bit_generator.state,
            "limits": [limit._elapsed_steps for limit in self._limits],
            "tasks": [task.task_standing for task in self._tasks],
        }
        return json.dumps(around, default=lambda value: value.tolist()).encode() + b"\n" + own

    def restore(self, snapshot: bytes) -> None:
        line, _, own = snapshot.partition(b"\n")
        around = json.loads(line)
        self._inner.restore(own)
        self._inner.np_random.bit_generator.state = around["random"]
        for limit, elapsed in zip(self._limits, around["limits"], strict=True):
            limit._elapsed_steps = elapsed
        for task, standing in zip(self._tasks, around["tasks"], strict=True):
            task.task_standing = Standing(*standing)

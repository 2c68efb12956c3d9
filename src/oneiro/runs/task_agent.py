"""An agent that learned under a task, for the environment without it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from oneiro.agents.agent import Agent
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Policy
from oneiro.core.spaces import Choices
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings
from oneiro.envs.tasks.actions import table_mask
from oneiro.envs.tasks.settings import Task
from oneiro.envs.tasks.signals import INPUTS, Sensor, input_values


class TaskAgent(Agent):
    """Reads the task's inputs from `obs` and `info`, and looks its choices up in the task's table."""

    def __init__(
        self, task: Task, policy: Policy, codec: Codec, settings: EnvSettings, seed: int | None, *, needs_mask: bool
    ) -> None:
        self._table = space if isinstance(space := codec.actions.space, Choices) else None
        self._inputs = task.inputs if INPUTS in codec.observations.leaves else ()
        self._signals = {name: signal for name, signal in task.signals.items() if name in self._inputs}
        self._sees_pictures = settings.pixels
        if self._inputs and isinstance(whole := codec.observations.space, spaces.Dict):
            self._parts = [name for name in whole if name != INPUTS]
            self._seen = spaces.Dict({name: whole[name] for name in self._parts})
        super().__init__(policy, codec, settings, seed, needs_mask=needs_mask)

    def reset(self, seed: int | None = None, *, instruction: str | None = None) -> None:
        super().reset(seed, instruction=instruction)
        self._steps = 0

    def act(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        """Return the action for `obs`. Signals that the agent observes are read from it, `info` and `info["ram"]`."""
        if self._table is not None and isinstance(info, Mapping) and info.get("action_mask") is not None:
            info = {**info, "action_mask": table_mask(self._table, np.asarray(info["action_mask"]))}
        action = super().act(self._with_inputs(obs, info), info)
        self._steps += 1
        return action if self._table is None else self._table.chosen(action)

    def value(self, obs: Any, info: Mapping[str, Any] | None = None) -> float:
        """Return the discounted sum of the task's rewards that the critic expects."""
        return super().value(self._with_inputs(obs, info))

    def _with_inputs(self, obs: Any, info: Any) -> Any:
        if not self._inputs or (isinstance(obs, Mapping) and INPUTS in obs):
            return obs
        for name, signal in self._signals.items():
            if signal.obs is not None and self._sees_pictures:
                fix = f'pass {{"obs": picture, "{INPUTS}": [{", ".join(self._inputs)}]}} as the observation'
            elif signal.ram and not (isinstance(info, Mapping) and "ram" in info):
                fix = 'call act(obs, info | {"ram": env.unwrapped.get_ram()})'
            elif signal.info and not isinstance(info, Mapping):
                fix = "call act(obs, info)"
            else:
                continue
            raise OneiroError(f"this agent observes the signal {name}, and was not given its source", fix)
        if not isinstance(obs, Mapping):
            is_tuple = isinstance(obs, tuple) and self._parts != ["obs"]
            obs = dict(zip(self._parts, obs, strict=False)) if is_tuple else {"obs": obs}
        info = info or {}
        try:
            readings = Sensor(self._signals, self._seen).read(obs, info, info.get("ram"), first=not self._steps)
        except ValueError as error:
            raise OneiroError(f"the observation does not fit: {error}", "reset returns (obs, info)") from None
        return {**obs, INPUTS: input_values(readings | {"steps": self._steps}, self._inputs)}

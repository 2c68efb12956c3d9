"""A Gymnasium environment whose adapter runs in a process of its own, under this interpreter or another."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from oneiro.core.errors import OneiroError, TrainingError
from oneiro.core.spaces import FlatSpace, from_json
from oneiro.envs.given import checked_action
from oneiro.envs.remote.child import Child, Interpreter, source_of
from oneiro.envs.remote.far import serving

TIMEOUT_FIX = "if it is only slow, raise env.kwargs.timeout"


class RemoteEnv(gymnasium.Env):
    """`adapter` is `module:callable`, and is called there with `kwargs`.

    What it returns has Gymnasium's `reset`, `step`, `render` and `close`, and `spaces()`, which gives the observation
    and action spaces as JSON. Another interpreter is sent the module's text.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(
        self,
        adapter: str,
        kwargs: Mapping[str, Any] | None = None,
        *,
        interpreter: Interpreter | None = None,
        timeout: float = 60.0,
        if_hung: str = "",
    ) -> None:
        self._adapter, self._kwargs, self._interpreter = adapter, dict(kwargs or {}), interpreter or Interpreter()
        self._timeout, self._if_hung = timeout, if_hung
        self.observation_space, self.action_space = map(from_json, self.start())
        space = self.action_space
        self._flat_actions = FlatSpace(space, "action")
        start, count = (int(space.start), int(space.n)) if isinstance(space, Discrete) else (0, 0)
        self._choices = range(start, start + count)
        self._begun = self._playing = False

    def start(self) -> Any:
        """Start the process, or a new one after `close`. Return the adapter's spaces."""
        interpreter = self._interpreter
        source = source_of(self._adapter.partition(":")[0]) if interpreter.command else None
        self._child = Child("the simulator's process", f"{serving.__name__}:serve", interpreter, if_hung=self._if_hung)
        try:
            self._child.greet(self._timeout)
            self._child.send([self._adapter, source, self._kwargs])
            if "exception" in (answer := self._child.receive()):
                fix = interpreter.fix if answer["missing"] else ""
                raise OneiroError(f"starting the simulator failed with {answer['exception']}", fix)
            _value(answer)
            self._child.allow(self._timeout)
            return self.call("spaces")
        except BaseException:
            self._child.end()
            raise

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Call a method of the adapter, or read an attribute."""
        self._child.send([name, args, kwargs])
        return _value(self._child.receive())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        """The adapter is always given a seed, so it needs no generator of its own."""
        super().reset(seed=seed)
        drawn = self.np_random.integers(2**31) if seed is None else seed
        obs, info = self.call("reset", seed=drawn, options=options)
        self._begun = self._playing = True
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        """A caller's mistake is caught here, since over there it would look like the simulator's."""
        if not self._playing:
            raise gymnasium.error.ResetNeeded("call reset before step, and after an episode has ended")
        if isinstance(action, int | np.integer) and int(action) in self._choices:
            action = int(action)  # The usual case, at a fraction of the cost.
        else:
            action = self._flat_actions.value(checked_action(self._flat_actions, action))
        self._playing = False
        obs, reward, terminated, truncated, info = self.call("step", action)
        self._playing = not (terminated or truncated)
        return obs, reward, terminated, truncated, info

    def render(self) -> Any:
        if not self._begun:
            raise gymnasium.error.ResetNeeded("call reset before render")
        return self._draw()

    def close(self) -> None:
        self._child.end()

    def _draw(self) -> Any:
        return self.call("render")


def _value(answer: dict[str, Any]) -> Any:
    if "value" in answer:
        return answer["value"]
    if "exception" in answer:
        raise TrainingError(f"the simulator raised {answer['exception']}")
    raise (TrainingError if answer["exit_status"] == TrainingError.exit_status else OneiroError)(answer["refusal"])

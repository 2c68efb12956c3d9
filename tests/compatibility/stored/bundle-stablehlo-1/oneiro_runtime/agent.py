"""A bundle's agent, which takes and gives values in the environment's own spaces."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .engines import in_place, load_graph
from .files import BundleError, Files
from .values import as_input, builder, instruction_code, keyed, random_stream, with_signals, writer


class Agent:
    """Plays one episode at a time. It keeps the graph's state, draws its noise, and repeats actions as in training."""

    def __init__(self, bundle: "Files | str | os.PathLike[str]", *, seed: int | None = None, threads: int = 1) -> None:
        files = bundle if isinstance(bundle, Files) else Files(bundle)
        manifest = files.manifest
        if manifest["part"] != "agent":
            raise BundleError(f"{files.folder} holds a world model, and no agent", "export the run with --part agent")
        about = manifest["graphs"]["act"]
        self._inputs, self._run = in_place(load_graph(files, "act", threads), about)
        self._ports = {port["name"]: port for port in about["inputs"]}
        observed = (name for name in self._ports if name.partition("/")[0] == "obs")
        self._observe = [writer(self._ports[name], self._inputs[name]) for name in observed]
        self._repeat, self._signals = manifest["action_repeat"], manifest["signals"]
        self._observation_space, space = manifest["spaces"]["obs"], manifest["spaces"]["action"]
        self._build = builder(space.get("original", space), "action")
        self._random = random_stream(seed)
        self.reset()

    def reset(self, seed: int | None = None, *, instruction: str | None = None) -> None:
        """Begin an episode. `instruction` is for an agent that was cloned from recordings of several tasks."""
        self._random = self._random if seed is None else random_stream(seed)
        for array in self._inputs.values():
            array.fill(0)
        if instruction is not None and (code := self._inputs.get("instruction")) is not None:
            code[:] = instruction_code(str(instruction), code.size)
        self._calls, self._reward = 0, 0.0
        self.outputs: dict[str, np.ndarray] = {}
        """All that the graph gave at the latest decision. The next may overwrite these arrays."""

    def act(self, obs: Any, info: Mapping[str, Any] | None = None, reward: float = 0.0) -> Any:
        """Return the action for `obs`. Pass `info` if it has the `action_mask` or signals that the agent observes.

        Only an agent whose graph has the input `reward` reads it.
        """
        self._reward += reward
        if not self._calls % self._repeat:
            inputs = self._inputs
            if self._signals:
                obs = with_signals(self._signals, obs, _checked(info), self._calls)
            obs = keyed(obs, self._observation_space)
            for write in self._observe:
                write(obs)
            if "action_mask" in inputs:
                inputs["action_mask"][:] = self._mask(_checked(info))
            if "noise" in inputs:
                self._random.random(None, np.float32, inputs["noise"])
            if "reward" in inputs:
                inputs["reward"][:] = as_input(self._ports["reward"], self._reward)
            self.outputs, self._reward = self._run(), 0.0
            if "state" in inputs:
                inputs["state"][:] = self.outputs["next_state"]
        self._calls += 1
        return self._build(self.outputs)

    def _mask(self, info: Mapping[str, Any]) -> np.ndarray:
        if info.get("action_mask") is None:
            raise BundleError("this agent needs an action mask", 'call act(obs, info), with info["action_mask"]')
        if not (mask := as_input(self._ports["action_mask"], info["action_mask"])).any():
            raise BundleError(f"the action mask at step {self._calls} allows nothing", "allow at least one action")
        return mask


def _checked(info: Any) -> Mapping[str, Any]:
    if not isinstance(info, Mapping | None):
        raise BundleError(f"info must be a mapping, not {info!r}", "pass the info that reset or step returned")
    return info or {}

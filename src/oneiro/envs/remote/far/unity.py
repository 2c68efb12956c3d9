"""One agent of a Unity build, through ML-Agents 1."""

from __future__ import annotations

import socket
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel

from oneiro.envs.remote.far.serving import InputError, box, discrete, parts


class Scene:
    """Plays the behaviour's agent with the lowest id. Every other agent is given zeros."""

    def __init__(
        self,
        build: str,
        behaviour: str | None,
        parameters: dict[str, float],
        graphics: bool | None,
        time_scale: float,
        relaunch: bool,
        timeout: int,
    ) -> None:
        self._build, self._parameters, self._graphics = build, parameters, graphics
        self._time_scale, self._relaunch, self._timeout = time_scale, relaunch, timeout
        self._open = self._seeded = False
        self._launch(0)
        try:
            self._behaviour = _choose(behaviour, sorted(self._unity.behavior_specs))
            spec = self._unity.behavior_specs[self._behaviour]
            self._shapes = {
                sensor.name or f"sensor_{index}": sensor.shape for index, sensor in enumerate(spec.observation_specs)
            }
            self._continuous, self._branches = spec.action_spec.continuous_size, spec.action_spec.discrete_branches
            self._pictures = [name for name, shape in self._shapes.items() if len(shape) == 3]
            if self._pictures and graphics is None:
                raise InputError(
                    f"the sensor {self._pictures[0]} may be a camera, which sees nothing without graphics\n"
                    "set env.kwargs.graphics to true, or to false if it needs no drawing"
                )
        except InputError:
            self.close()
            raise

    def spaces(self) -> list[dict[str, Any]]:
        observed = {
            name: box(0, 255, (*shape[1:], shape[0]), "uint8") if name in self._pictures else box("-inf", "inf", shape)
            for name, shape in self._shapes.items()
        }
        counts, levers = self._branches, box(-1, 1, (self._continuous,))
        if not counts:
            return [parts(observed), levers]
        several = {"type": "MultiDiscrete", "n": counts, "start": [0] * len(counts), "dtype": "int64"}
        choices = discrete(counts[0]) if len(counts) == 1 else several
        return [parts(observed), parts({"continuous": levers, "discrete": choices}) if self._continuous else choices]

    def reset(self, seed: int, options: Any) -> tuple[dict[str, np.ndarray], dict]:
        if self._relaunch or not self._seeded:  # A build takes its seed only as it starts.
            self.close()
            self._launch(seed % 2**31)
            self._seeded = True
        else:
            self._unity.reset()
        while self._behaviour not in self._unity.behavior_specs or not len(self._unity.get_steps(self._behaviour)[0]):
            self._unity.step()
        deciding = self._unity.get_steps(self._behaviour)[0]
        self._agent = min(deciding.agent_id)
        return self._observe(deciding[self._agent])

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict]:
        named = action if isinstance(action, dict) else {"discrete" if self._branches else "continuous": action}
        rows = ActionTuple(**{kind: np.reshape(value, (1, -1)) for kind, value in named.items()})
        self._unity.set_action_for_agent(self._behaviour, self._agent, rows)
        while True:  # The engine also stops for other agents' decisions.
            self._unity.step()
            deciding, finished = self._unity.get_steps(self._behaviour)
            ended = self._agent in finished.agent_id_to_index
            if ended or self._agent in deciding.agent_id_to_index:
                break
        # An agent that has finished may also be among those deciding, for its next episode.
        row = (finished if ended else deciding)[self._agent]
        cut = ended and bool(row.interrupted)
        obs, info = self._observe(row)
        return obs, float(row.reward + row.group_reward), ended and not cut, cut, info

    def render(self) -> np.ndarray:
        if not self._pictures:
            raise InputError("this Unity behaviour has no camera to render\nadd a camera sensor to its agent")
        picture = self._obs[self._pictures[0]]
        return picture[..., -3:] if picture.shape[2] % 3 == 0 else picture[..., -1:].repeat(3, 2)

    def close(self) -> None:
        if self._open:  # ML-Agents refuses to close twice, and a launch may have failed in between.
            self._open = False
            self._unity.close()

    def _launch(self, seed: int) -> None:
        engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
        engine.set_configuration_parameters(time_scale=self._time_scale, target_frame_rate=-1, capture_frame_rate=60)
        for name, value in self._parameters.items():
            parameters.set_float_parameter(name, value)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self._unity = UnityEnvironment(
            self._build,
            base_port=port,
            seed=seed,
            no_graphics=not self._graphics,
            timeout_wait=self._timeout,
            side_channels=[engine, parameters],
        )
        self._open = True
        self._unity.reset()
        while not len(self._unity.behavior_specs):  # A behaviour shows itself with its first decision.
            self._unity.step()

    def _observe(self, row: Any) -> tuple[dict[str, np.ndarray], dict]:
        self._obs = {name: row.obs[index] for index, name in enumerate(self._shapes)}
        for name in self._pictures:
            self._obs[name] = np.rint(255 * self._obs[name].clip(0, 1)).astype(np.uint8).transpose(1, 2, 0)
        forbidden = None if self._continuous else getattr(row, "action_mask", None)
        return self._obs, {} if forbidden is None else {"action_mask": ~np.concatenate(forbidden)}


def _choose(wanted: str | None, behaviours: list[str]) -> str:
    """Unity's names end in the team, as in `Walker?team=0`, which may be left out."""
    found = [name for name in behaviours if wanted in (None, name, name.partition("?")[0])]
    if len(found) != 1:
        cause = "several behaviours" if found else f"no behaviour {wanted}"
        raise InputError(f"the Unity build has {cause}\nset env.kwargs.behaviour to one of {', '.join(behaviours)}")
    return found[0]

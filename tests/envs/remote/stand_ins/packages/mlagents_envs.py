"""A stand-in for mlagents_envs 1.1, for where the package is missing. The same tests pass on the package itself."""

import sys
from types import SimpleNamespace

import numpy as np
from scripted_unity import BEHAVIOUR, Scene, fault


class Steps(dict):
    """Rows by the agent's id."""

    agent_id = property(list)
    agent_id_to_index = property(dict)


class Channel(dict):
    set_configuration_parameters = dict.update
    set_float_parameter = dict.__setitem__


def action_tuple(continuous=((),), discrete=((),)):
    return [*continuous[0], *discrete[0]]


class UnityEnvironment:
    def __init__(self, file_name, base_port, seed, no_graphics, timeout_wait, side_channels):
        if fault() == "refuse":
            raise RuntimeError("Environment shut down with return code 3.")
        self._scene, self.behavior_specs = Scene(file_name, seed), {}
        self._scene.gravity = side_channels[1].get("gravity", 0.0)

    def reset(self):
        self._rows, self._actions = self._scene.reset(), {}
        self.behavior_specs[BEHAVIOUR] = SimpleNamespace(
            observation_specs=[SimpleNamespace(name=name, shape=x.shape) for name, x in self._rows[0]["obs"].items()],
            action_spec=SimpleNamespace(continuous_size=self._scene.continuous, discrete_branches=self._scene.branches),
        )

    def set_action_for_agent(self, behavior_name, agent_id, action):
        self._actions[agent_id] = action

    def step(self):
        deciding = self.get_steps(BEHAVIOUR)[0]
        self._rows, self._actions = self._scene.step({agent: self._actions.get(agent, []) for agent in deciding}), {}

    def get_steps(self, behavior_name):
        deciding, finished = Steps(), Steps()
        for row in self._rows:
            obs = [x.astype(np.float32) for x in row["obs"].values()]
            step = SimpleNamespace(obs=obs, reward=row["reward"], group_reward=row["group_reward"])
            if row["done"]:
                finished[row["id"]], step.interrupted = step, row["max_step_reached"]
            else:
                deciding[row["id"]], step.action_mask = step, [row["action_mask"]] if self._scene.branches else None
        return deciding, finished

    def close(self):
        if self._scene is None:
            raise RuntimeError("No Unity environment is loaded.")
        self._scene = None


everything = SimpleNamespace(
    ActionTuple=action_tuple,
    UnityEnvironment=UnityEnvironment,
    EngineConfigurationChannel=Channel,
    EnvironmentParametersChannel=Channel,
)
for module in ("base_env", "environment", "side_channel.engine_configuration_channel"):
    sys.modules[f"mlagents_envs.{module}"] = everything
sys.modules["mlagents_envs.side_channel.environment_parameters_channel"] = everything

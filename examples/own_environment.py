"""Train on your own Gymnasium environment, train some more, and use the agent."""

from typing import Any

import gymnasium
import numpy as np

import oneiro


class Parking(gymnasium.Env):
    """Drive along a line to position 0 and stay there."""

    observation_space = gymnasium.spaces.Box(-50, 50, (1,))
    action_space = gymnasium.spaces.Box(-2, 2, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-10, 10, 1)
        return self.position, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.position = self.position + action
        return self.position, -abs(self.position[0]), False, False, {}


run = oneiro.train("ppo", env={"id": Parking, "time_limit": 20}, steps=10_000, algo={"discount": 0.9})
run = oneiro.resume(run.path, env=Parking, steps=20_000)
print(oneiro.evaluate(run, episodes=50))

env, agent = Parking(), oneiro.load(run.path).agent()
obs, _ = env.reset(seed=0)
for _ in range(20):
    obs, *_ = env.step(agent.act(obs))
print(f"parked at {obs[0]:.2f}")

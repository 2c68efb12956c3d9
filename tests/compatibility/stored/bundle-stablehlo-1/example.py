"""Play one episode. It needs jax, flatbuffers and gymnasium."""

from pathlib import Path

import gymnasium
from oneiro_runtime import Agent

agent = Agent(Path(__file__).parent)
env = gymnasium.make('Pendulum-v1')
obs, info = env.reset(seed=0)
agent.reset(seed=0)
total = 0.0
for _ in range(10):
    obs, reward, terminated, truncated, info = env.step(agent.act(obs, info))
    total += float(reward)
    if terminated or truncated:
        break
print("return", total)

description: PPO crosses the frozen lake.
env: compiled:FrozenLake-v1
goal: frozenlake
algo:
  name: ppo
  lanes: 32
  rollout_length: 64
  epochs: 4
  hidden: [64]
  trace_decay: 0.8
  entropy_weight: {start: 0.05, end: 0}
  learning_rate: {start: 2e-3, end: 1e-4}
trainer:
  eval_episodes: 2000

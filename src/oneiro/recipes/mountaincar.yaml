description: PPO rocks the mountain car to its flag.
env: compiled:MountainCar-v0
goal: mountaincar
algo:
  name: ppo
  lanes: 16
  rollout_length: 32
  epochs: 4
  trace_decay: 0.98
  learning_rate: {start: 1e-3, end: 5e-5}
trainer:
  eval_episodes: 100

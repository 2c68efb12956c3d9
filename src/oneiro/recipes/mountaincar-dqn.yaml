description: DQN rocks the mountain car to its flag.
env: compiled:MountainCar-v0
goal: mountaincar
steps: 200_000
algo:
  name: dqn
  hidden: [64, 64]
  batch_size: 64
  updates_per_step: 0.25
  learning_rate: {start: 2e-3, end: 5e-5}
trainer:
  eval_every: 20_000
  eval_episodes: 100

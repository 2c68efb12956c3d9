description: PPO swings the pendulum up and holds it.
env: compiled:Pendulum-v1
goal: pendulum
algo:
  name: ppo
  lanes: 16
  epochs: 10
  discount: 0.95
  learning_rate: {start: 2e-3, end: 1e-4}
trainer:
  eval_episodes: 100

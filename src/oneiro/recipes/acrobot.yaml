description: PPO swings Acrobot up.
env: compiled:Acrobot-v1
goal: acrobot
steps: 500_000
algo:
  name: ppo
  lanes: 16
  epochs: 4
  learning_rate: {start: 1e-3, end: 5e-5}

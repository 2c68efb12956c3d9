description: TD3 swings the pendulum up in under 20,000 steps.
env: compiled:Pendulum-v1
goal: pendulum
steps: 19_500
algo:
  name: td3
  hidden: [64, 64]
  discount: 0.98
  learning_rate: {start: 2e-3, end: 2e-4}

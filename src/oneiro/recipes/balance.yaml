description: PPO balances MuJoCo Playground's pole.
env:
  id: playground:CartpoleBalance
  action_repeat: 5
  time_limit: 200  # A fallen pole ends nothing and teaches little. The goal plays all 1,000 steps.
goal: balance
steps: 50_000
algo:
  name: ppo
  lanes: 16
  rollout_length: 32
  discount: 0.97
  initial_std: 0.3
  learning_rate: {start: 2e-3, end: 1e-4}
trainer:
  eval_every: null

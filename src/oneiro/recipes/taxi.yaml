description: PPO drives the taxi, without action masks.
env:
  id: compiled:Taxi-v4
  action_mask: false
goal: taxi
steps: 1_000_000
algo:
  name: ppo
  lanes: 64
  rollout_length: 32
  epochs: 4
  hidden: [64]
  discount: 0.95
  trace_decay: 0.8
  entropy_weight: {start: 0.4, end: 0}
  learning_rate: {start: 3e-3, end: 1e-4}
trainer:
  eval_episodes: 1000
  eval_every: 100_000

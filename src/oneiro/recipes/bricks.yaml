description: PPO learns to keep the ball in play in the bricks game, well enough to be recorded for a world model.
env: compiled:Bricks-v0
steps: 150_000
algo:
  name: ppo
  lanes: 32
  rollout_length: 32
  epochs: 3
  minibatch_size: 128
  discount: 0.95
  trace_decay: 0.9
  entropy_weight: 0.02
  learning_rate: {start: 2e-3, end: 3e-4}
trainer:
  eval_every: null

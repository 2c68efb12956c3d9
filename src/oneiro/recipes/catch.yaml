description: PPO learns catch from pixels.
env: compiled:Catch-v0
goal: catch
steps: 60_000
algo:
  name: ppo
  lanes: 32
  rollout_length: 28
  epochs: 4
  minibatch_size: 128
  discount: 0.95
  trace_decay: 0.8
  entropy_weight: 0.01
  learning_rate: {start: 2e-3, end: 1e-4}
trainer:
  eval_every: null

description: A small DreamerV3 learns catch from pixels, in minutes on two cores.
env: compiled:Catch-v0
goal: catch
steps: 26_000
algo:
  name: dreamer-v3
  discount: 0.9
  horizon: 8
  batch_size: 8
  sequence_length: 14
  train_ratio: 16
  capacity: 40_000
  learning_rate: {start: 2e-3, end: 3e-4, shape: cosine}
  actor_learning_rate: 1e-3
  # Until the model sees the ball, advantages are noise, and a smaller bonus lets the policy settle on one action.
  entropy_weight: 0.02
trainer:
  eval_every: null

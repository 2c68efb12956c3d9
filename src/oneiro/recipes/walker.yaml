description: A small DreamerV3 makes DeepMind Control's walker walk, from its state.
env:
  id: dmc:walker-walk
  action_repeat: 2
goal:
  episodes: 20
steps: 125_000
algo:
  name: dreamer-v3
  units: 128
  recurrent_units: 256
  classes: 8
  discount: 0.99
  entropy_weight: 1e-3
  train_ratio: 32
  learning_rate: {start: 1e-3, end: 2e-4}
trainer:
  eval_every: null

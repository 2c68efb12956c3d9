description: A small DreamerV3 on DeepMind Control's walker, from its state, at a small part of the published cost.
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
  normalise_observations: false
  entropy_weight: 3e-4
  train_ratio: 24
  learning_rate: {start: 1e-3, end: 2e-4}
trainer:
  eval_every: null

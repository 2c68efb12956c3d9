description: A small DreamerV3 swings up DeepMind Control's pole from its state, in minutes on two cores.
env:
  id: dmc:cartpole-swingup
  action_repeat: 8
goal: swingup
steps: 36_000
algo:
  name: dreamer-v3
  discount: 0.98
  normalise_observations: false
  entropy_weight: 3e-4
  train_ratio: 64
  learning_rate: {start: 1.5e-3, end: 1e-4}
trainer:
  eval_every: null

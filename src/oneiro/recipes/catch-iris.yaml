description: A small IRIS learns catch from the frames that it imagines, in minutes on two cores.
env: compiled:Catch-v0
goal: catch-imagined
steps: 38_000
algo:
  name: iris
  discount: 0.9
  # One frame tells the whole state.
  context: 1
  sequence_length: 3
  width: 48
  heads: 2
  rollout_length: 8
  model_updates: 5
  actor_updates: 5
  horizon: 6
  # The game has 220 different patches, and by then each has a code.
  tokenizer_learning_rate: {start: 8e-3, end: 1e-3}
  tokenizer_end: 0.4
  dynamics_start: 0.05
  learning_rate: {start: 8e-3, end: 5e-4}
  # Rewards are rare, and until the model has learned them the agent has nothing to learn from.
  actor_start: 0.5
  entropy_weight: 0.015
  capacity: 50_000
trainer:
  eval_every: null

description: DreamerV3's published settings for DeepMind Control from state. Choose a task with env=dmc:NAME.
env: dmc:walker-walk
steps: 1_100_000
goal:
  episodes: 20
  actions: sampled
algo:
  name: dreamer-v3
  preset: 1m
  train_ratio: 1024
  capacity: 1_200_000  # The published 5 million rows would never fill.

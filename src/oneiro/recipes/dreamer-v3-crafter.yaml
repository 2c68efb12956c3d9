description: DreamerV3's published settings for Crafter. Needs the crafter extra.
env: crafter:reward
steps: 1_100_000
goal:
  episodes: 100
  actions: sampled
algo:
  name: dreamer-v3
  preset: paper
  lanes: 1
  train_ratio: 512
  capacity: 1_200_000  # The published 5 million rows would never fill.
trainer:
  eval_every: null
  checkpoint_minutes: 15

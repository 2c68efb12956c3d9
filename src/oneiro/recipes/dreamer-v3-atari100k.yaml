extends: dreamer-v3-atari
description: DreamerV3's published settings for Atari100k.
env:
  kwargs: {protocol: 100k}
steps: 110_000
goal:
  episodes: 100
algo:
  lanes: 1
  train_ratio: 256
  capacity: 120_000  # The published 5 million rows would never fill.
trainer:
  eval_every: null

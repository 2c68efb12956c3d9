extends: dreamer-v3-dmc
description: DreamerV3's published settings for DeepMind Control from pixels.
env:
  pixels: true
algo:
  preset: paper
  train_ratio: 256

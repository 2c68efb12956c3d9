description: DreamerV3's published settings for BSuite. It needs a suite called bsuite.
env:
  id: bsuite:catch/0
  images: none
steps: 90_000  # Each task has its own budget; this is catch's 10,000 episodes.
goal:
  episodes: 100
  actions: sampled
algo:
  name: dreamer-v3
  preset: paper
  lanes: 1
  train_ratio: 1024
trainer:
  eval_every: null
  checkpoint_minutes: 15

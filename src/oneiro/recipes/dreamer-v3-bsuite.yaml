description: DreamerV3's published settings for BSuite. Each task trains for its own number of episodes.
env: bsuite:catch/0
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

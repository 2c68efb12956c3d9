description: DreamerV3's published settings for ProcGen, hard, at 96 pixels. It needs a suite called procgen.
env: procgen:coinrun
steps: 110_000_000
goal:
  episodes: 100
  actions: sampled
algo:
  name: dreamer-v3
  preset: paper
  train_ratio: 64
trainer:
  eval_every: null
  checkpoint_minutes: 15

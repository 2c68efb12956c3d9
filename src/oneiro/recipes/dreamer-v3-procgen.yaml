description: DreamerV3's published settings for ProcGen, hard, at 96 pixels. Needs the envpool extra.
env:
  id: procgen:coinrun
  resize: 96  # Enlarged from 64, which is all that EnvPool draws; the paper shrank a large picture.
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

description: DreamerV3's published settings for Minecraft Diamond.
env:
  id: minecraft:diamond
  workers: 16
  worker_timeout: 2000  # Long enough for a game to hang and be started again.
steps: 100_000_000
goal:
  episodes: 100
  actions: sampled
  max_steps: 36_000
algo:
  name: dreamer-v3
  preset: paper
trainer:
  eval_every: null
  checkpoint_minutes: 15

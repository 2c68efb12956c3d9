description: DreamerV3's published settings for Minecraft Diamond. It needs a suite called minecraft.
env: minecraft:diamond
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

description: DreamerV3's published settings for Atari, with sticky actions. Choose a game with env=atari:NAME.
env: atari:pong
steps: 51_000_000
goal:
  episodes: 30
  actions: sampled
  max_steps: 27_000
algo:
  name: dreamer-v3
  preset: paper
trainer:
  eval_every: 1_000_000
  checkpoint_minutes: 15

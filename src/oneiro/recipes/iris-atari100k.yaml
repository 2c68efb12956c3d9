description: IRIS's published settings for Atari100k. Choose a game with env=atari:NAME.
env:
  id: atari:pong
  kwargs: {protocol: 100k}
steps: 100_000
goal:
  episodes: 100
  actions: sampled
  max_steps: 27_000
algo:
  name: iris
  preset: paper
trainer:
  eval_every: null
  checkpoint_minutes: 15

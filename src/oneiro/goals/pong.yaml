description: Win Atari's Pong by 18 points of 21.
env:
  id: atari:pong
  kwargs: {sticky: 0, actions: minimal}
episodes: 30
actions: sampled
max_steps: 27_000
at_least:
  mean_return: 18
budget: 10_000_000

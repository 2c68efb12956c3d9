description: Hop forwards without falling.
env: Hopper-v5
episodes: 20
actions: greedy
at_least:
  mean_return: 2000
budget: 1_000_000

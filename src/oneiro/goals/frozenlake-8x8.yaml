description: Cross the large lake; the best possible mean is 0.913.
env: FrozenLake8x8-v1
episodes: 2000
actions: greedy
at_least:
  mean_return: 0.85
budget: 2_000_000

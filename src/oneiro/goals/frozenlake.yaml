description: Cross the slippery lake; the best possible mean is 0.744.
env: FrozenLake-v1
episodes: 2000
actions: greedy
at_least:
  mean_return: 0.7
budget: 500_000

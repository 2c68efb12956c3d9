description: Pull the better of two arms.
env: compiled:Bandit-v0
episodes: 1000
actions: sampled
at_least:
  mean_return: 0.9
budget: 10_000

description: Run forwards as fast as possible.
env: HalfCheetah-v5
episodes: 20
actions: greedy
at_least:
  mean_return: 4000
budget: 1_000_000

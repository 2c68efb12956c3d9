description: Deliver the passenger; the best possible mean is 7.93.
env: Taxi-v4
episodes: 2000
actions: greedy
at_least:
  mean_return: 7.7
budget: 2_000_000

description: Land between the flags, with throttles.
env: LunarLanderContinuous-v3
episodes: 100
actions: greedy
at_least:
  mean_return: 200
budget: 1_000_000

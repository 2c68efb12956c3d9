description: Land between the flags.
env: LunarLander-v3
episodes: 100
actions: greedy
at_least:
  mean_return: 200
budget: 1_000_000

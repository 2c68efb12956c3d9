description: Repeat with the 13th action a bit that was shown at the start. Guessing scores 0.
env: bsuite:memory_len/10
episodes: 1000
actions: greedy
at_least:
  mean_return: 0.95

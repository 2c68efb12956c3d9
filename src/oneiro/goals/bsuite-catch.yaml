description: Catch BSuite's falling ball.
env: bsuite:catch/0
episodes: 1000
actions: greedy
at_least:
  mean_return: 0.95

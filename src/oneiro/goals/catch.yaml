description: Catch the falling ball, from pixels.
env: compiled:Catch-v0
episodes: 1000
actions: greedy
at_least:
  mean_return: 0.95

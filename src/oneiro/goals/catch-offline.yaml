description: Catch three balls in four, after learning only from recordings of a player who catches one in two.
env: compiled:Catch-v0
episodes: 1000
actions: sampled
at_least:
  mean_return: 0.75

description: Reach the far end of a maze that pays nothing on the way.
env: compiled:Maze-v0
episodes: 10
actions: greedy
at_least:
  mean_return: 1
budget: 1_000_000

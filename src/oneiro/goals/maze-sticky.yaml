description: The same maze, where one step in four repeats the move before it.
env:
  id: compiled:Maze-v0
  kwargs: {sticky: 0.25}
episodes: 1000
actions: greedy
at_least:
  mean_return: 0.95
budget: 1_000_000

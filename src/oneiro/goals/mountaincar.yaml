description: Rock the car up the hill.
env: MountainCar-v0
episodes: 100
actions: greedy
at_least:
  mean_return: -110
budget: 1_000_000

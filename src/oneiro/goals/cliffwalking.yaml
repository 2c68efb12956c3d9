description: Take the shortest path along the cliff.
env: CliffWalking-v1
episodes: 10
actions: greedy
max_steps: 1000
at_least:
  mean_return: -13
budget: 500_000

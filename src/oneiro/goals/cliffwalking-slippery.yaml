description: Pass the cliff on slippery ground; the best possible mean is -64.7.
env: CliffWalkingSlippery-v1
episodes: 1000
actions: greedy
max_steps: 1000
at_least:
  mean_return: -75
budget: 1_000_000

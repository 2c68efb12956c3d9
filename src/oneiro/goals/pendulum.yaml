description: Swing the pendulum up and hold it.
env: Pendulum-v1
episodes: 100
actions: greedy
at_least:
  mean_return: -175
budget: 200_704

description: Swing the arm above the line.
env: Acrobot-v1
episodes: 100
actions: greedy
at_least:
  mean_return: -100
budget: 1_000_000

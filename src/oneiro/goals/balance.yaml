description: Keep MuJoCo Playground's pole upright and its cart in the middle.
env: playground:CartpoleBalance
episodes: 100
actions: greedy
at_least:
  mean_return: 900
budget: 1_000_000

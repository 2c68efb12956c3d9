description: Lose little more than perfect play does.
env: Blackjack-v1
episodes: 100000
actions: greedy
at_least:
  mean_return: -0.055
budget: 1_000_000

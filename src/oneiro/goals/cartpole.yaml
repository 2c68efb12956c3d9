description: Keep the pole up.
env: CartPole-v1
episodes: 100
actions: sampled
at_least:
  mean_return: 475
budget: 102_400

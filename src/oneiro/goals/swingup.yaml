description: Swing DeepMind Control's pole up and hold it, from its state.
env: dmc:cartpole-swingup
episodes: 20
actions: greedy
at_least:
  mean_return: 850
budget: 500_000

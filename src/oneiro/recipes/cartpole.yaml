description: PPO balances CartPole in seconds.
env: compiled:CartPole-v1
goal: cartpole
algo:
  name: ppo
  lanes: 16
  rollout_length: 64
  epochs: 4
  normalise_observations: false
  learning_rate: {start: 2e-3, end: 1e-4}

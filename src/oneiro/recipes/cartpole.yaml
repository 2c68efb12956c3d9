description: PPO balances CartPole in seconds.
env: compiled:CartPole-v1
goal: cartpole
algo:
  name: ppo

description: PPO finds the better arm of a two-armed bandit.
env: compiled:Bandit-v0
goal: bandit
algo:
  name: ppo

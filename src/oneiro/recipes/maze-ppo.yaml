description: Plain PPO in the maze, where it never sees a reward.
goal: maze
steps: 600_000
algo:
  name: ppo
  lanes: 32
  rollout_length: 32
  epochs: 4
  discount: 0.97
  learning_rate: {start: 3e-3, end: 0}
  entropy_weight: 0.05

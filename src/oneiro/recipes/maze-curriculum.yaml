description: PPO in the maze, with most of its lanes starting from archived cells.
extends: maze-ppo
algo:
  curriculum: 0.75

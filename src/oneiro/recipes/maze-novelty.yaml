description: PPO in the maze, paid for each episode's first visit to each square.
extends: maze-ppo
algo:
  novelty: 0.1

description: Go-Explore crosses the sticky maze, and PPO then learns the way backwards.
goal: maze-sticky
steps: 600_000
algo:
  name: go-explore
  lanes: 16
  explore_length: 30
  persistence: 0.5
  robustify: 0.85
  rollout_length: 64
  epochs: 4
  discount: 0.97
  learning_rate: {start: 3e-3, end: 0}
  entropy_weight: 0.05

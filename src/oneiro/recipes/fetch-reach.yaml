description: SAC with hindsight learns to reach any point from a sparse reward.
goal: fetch-reach
steps: 6000
algo:
  name: sac
  hindsight: 0.8
  hidden: [64, 64]
  discount: 0.95
  learning_rate: {start: 2e-3, end: 2e-4}

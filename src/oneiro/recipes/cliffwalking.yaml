description: PPO finds the shortest path along the cliff.
env:
  id: compiled:CliffWalking-v1
  time_limit: 200
goal: cliffwalking
algo:
  name: ppo
  lanes: 32
  rollout_length: 64
  epochs: 4
  hidden: [64]
  trace_decay: 0.8
  entropy_weight: {start: 0.1, end: 0}
  learning_rate: {start: 2e-3, end: 1e-4}

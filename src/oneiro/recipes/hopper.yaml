description: PPO hops, and stops once it meets the goal. Needs the mujoco extra.
goal: hopper
algo:
  name: ppo
  lanes: 16
  discount: 0.995
  initial_std: 0.4
  learning_rate: {start: 1e-3, end: 0}
trainer:
  eval_every: 100_000
  stop_on_goal: true

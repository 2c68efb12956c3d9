description: PPO hops. Needs the mujoco extra.
goal: hopper
steps: 300_000
algo:
  name: ppo
  lanes: 16
  discount: 0.995
  initial_std: 0.4
  learning_rate: {start: 1e-3, end: 5e-4}

extends: halfcheetah
description: PPO hops. Needs the mujoco extra.
goal: hopper
algo:
  discount: 0.995
  trace_decay: 0.95

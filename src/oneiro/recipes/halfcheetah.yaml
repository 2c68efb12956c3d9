extends: cheetah-whole
description: PPO runs the half cheetah. Needs the mujoco extra.
goal: halfcheetah
steps: 600_000
trainer:
  eval_every: 100_000

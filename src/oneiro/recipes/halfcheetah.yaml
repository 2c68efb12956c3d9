description: PPO runs the half cheetah. Needs the mujoco extra.
goal: halfcheetah
algo:
  name: ppo
  lanes: 8
  rollout_length: 256
  epochs: 10
  minibatch_size: 128
  discount: 0.98
  trace_decay: 0.92
  hidden: [128, 128]
  learning_rate: {start: 5e-4, end: 0}
trainer:
  eval_every: 250_000

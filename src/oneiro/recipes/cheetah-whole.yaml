description: PPO on MuJoCo's half cheetah, as the single agent that cheetah-split is compared with.
env: HalfCheetah-v5
goal:
  episodes: 20
steps: 400_000
algo:
  name: ppo
  lanes: 16
  discount: 0.98
  trace_decay: 0.9
  initial_std: 0.25  # With more noise, the cheetah often settles on a slow, rearing gait.
  learning_rate: {start: 1e-3, end: 5e-5}
trainer:
  eval_every: null

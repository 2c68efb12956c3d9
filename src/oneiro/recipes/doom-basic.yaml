description: PPO learns ViZDoom's Basic from small grey pictures.
goal: doom-basic
steps: 200_000
env: {resize: 32, grey: true}
algo:
  name: ppo
  lanes: 8
  rollout_length: 64
  epochs: 4
  minibatch_size: 128
  discount: 0.95
  trace_decay: 0.9
  entropy_weight: 0.01
  learning_rate: 1e-3
trainer:
  eval_every: 10_000
  eval_episodes: 64
  stop_on_goal: true

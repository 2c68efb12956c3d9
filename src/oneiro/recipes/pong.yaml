description: PPO learns Pong from small pictures, on a CPU.
goal: pong
steps: 2_000_000
env: {resize: 48, frame_stack: 4}
algo:
  name: ppo
  lanes: 8
  rollout_length: 128
  epochs: 4
  minibatch_size: 256
  learning_rate: {start: 7e-4, end: 1e-4}
  entropy_weight: 0.01
trainer:
  eval_every: null

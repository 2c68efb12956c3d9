description: PPO learns Pong from small pictures, on a CPU.
goal: pong
steps: 2_000_000
env: {resize: 44, frame_stack: 4}  # The convolutions cover 44 pixels exactly.
algo:
  name: ppo
  lanes: 8
  rollout_length: 128
  epochs: 4
  minibatch_size: 256
  learning_rate: {start: 5e-4, end: 5e-5}
  normalise_images: true
  entropy_weight: 0.01
trainer:
  eval_every: null

description: PPO on the first level of Super Mario Bros. It needs your own ROM, and has never been run.
goal: mario
env: {grey: true, frame_stack: 4}
algo:
  name: ppo
  lanes: 8
  rollout_length: 512
  epochs: 4
  minibatch_size: 256
  discount: 0.97
  learning_rate: {start: 2.5e-4, end: 2.5e-5}
  entropy_weight: 0.01
trainer:
  eval_every: 250_000
  eval_episodes: 32

description: PPO on Breakout. It has not been run to its goal.
goal: breakout
env:
  resize: 84
  frame_stack: 4
  # For training only: a lost life costs as much as a brick pays.
  task:
    signals:
      lives: {info: lives}
    events:
      life_lost: {fell: lives}
    rewards:
      life_lost: {when: life_lost, scale: -1}
algo:
  name: ppo
  lanes: 8
  rollout_length: 128
  epochs: 4
  minibatch_size: 256
  learning_rate: {start: 2.5e-4, end: 2.5e-5}
  clip_range: 0.1
  entropy_weight: 0.01
trainer:
  eval_every: 500_000
  eval_episodes: 8

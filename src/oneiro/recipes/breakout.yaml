extends: pong
description: PPO on Breakout. It has not been run to its goal.
goal: breakout
steps: 10_000_000
env:
  resize: 84
  # For training only: a lost life costs as much as a brick pays.
  task:
    signals:
      lives: {info: lives}
    events:
      life_lost: {fell: lives}
    rewards:
      life_lost: {when: life_lost, scale: -1}
algo:
  learning_rate: {start: 2.5e-4, end: 0}
trainer:
  eval_every: 500_000
  eval_episodes: 8

description: PPO solves catch in its 10,000 episodes, and writes the log that BSuite scores.
goal: bsuite-catch
algo:
  name: ppo
  lanes: 16
  rollout_length: 10
  epochs: 4
  minibatch_size: 80
  discount: 0.95
  trace_decay: 0.8
  learning_rate: {start: 3e-3, end: 1e-4}
trainer:
  eval_every: null

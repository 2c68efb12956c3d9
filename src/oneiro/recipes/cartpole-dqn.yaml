description: DQN balances CartPole.
env: compiled:CartPole-v1
goal: cartpole
steps: 99_000
algo:
  name: dqn
  hidden: [64, 64]
  batch_size: 64
  updates_per_step: 0.25
  learning_rate: {start: 1e-3, end: 5e-5}
trainer:
  eval_every: 10_000

description: PPO learns when to hit in Blackjack.
env: compiled:Blackjack-v1
goal: blackjack
algo:
  name: ppo
  lanes: 256
  rollout_length: 32
  epochs: 2
  minibatch_size: 1024
  discount: 1
  entropy_weight: {start: 0.05, end: 0}
  learning_rate: {start: 3e-3, end: 1e-4}
trainer:
  eval_every: null

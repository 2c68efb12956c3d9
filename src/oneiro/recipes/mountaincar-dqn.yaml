description: DQN rocks the mountain car to its flag.
env: compiled:MountainCar-v0
goal: mountaincar
steps: 300_000
algo:
  name: dqn
  hidden: [64, 64]
  batch_size: 64
  updates_per_step: 0.25
  learning_rate: {start: 4e-3, end: 1e-4}
  # Random actions never find the flag. Values that sink slowly from 0 make whatever is untried look better.
  duelling: false
  slow_critic_rate: 1
  slow_critic_every: 300
  exploration_share: 0.03
  capacity: 20_000
trainer:
  eval_every: 20_000
  eval_episodes: 100

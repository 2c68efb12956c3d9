description: PPO on ViZDoom's Defend the Center. It has not been run to its goal.
goal: doom-defend-the-center
env: {frame_stack: 2}
algo:
  name: ppo
  lanes: 8
  rollout_length: 256
  epochs: 4
  minibatch_size: 256
  learning_rate: {start: 2.5e-4, end: 2.5e-5}
  clip_range: 0.1
  entropy_weight: 0.01
trainer:
  eval_every: 200_000
  eval_episodes: 40
  stop_on_goal: true

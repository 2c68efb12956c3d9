description: PPO lands the lunar lander. Needs the box2d extra.
env: LunarLander-v3
goal: lunarlander
steps: 600_000
algo:
  name: ppo
  lanes: 16
  rollout_length: 128
  discount: 0.995
  trace_decay: 0.95
  entropy_weight: {start: 0.01, end: 0}
  learning_rate: {start: 1e-3, end: 5e-5}
trainer:
  eval_every: 100_000

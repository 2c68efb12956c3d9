description: PPO learns ViZDoom's Basic from small pictures.
goal: doom-basic
steps: 10_000
env:
  resize: 32
  action_repeat: 3
  task:
    actions: [MOVE_LEFT, MOVE_RIGHT, ATTACK]
algo:
  name: ppo
  lanes: 4
  rollout_length: 64
  epochs: 6
  minibatch_size: 64
  discount: 0.85
  trace_decay: 0.8
  entropy_weight: 0.01
  learning_rate: {start: 1.5e-3, end: 5e-4}
trainer:
  eval_every: null

description: MAPPO teaches three particles to cover three landmarks without colliding.
env: pettingzoo:simple_spread
goal:
  episodes: 100
steps: 150_000
algo:
  name: mappo
  discount: 0.9
  trace_decay: 0.8
  learning_rate: {start: 2e-3, end: 1e-4}
trainer:
  eval_every: null

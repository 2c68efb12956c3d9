description: JERK runs left through Road Runner without looking.
goal: road-runner
steps: 40_000
env:
  task:
    actions: [NOOP, LEFT, LEFT+FIRE, RIGHT, RIGHT+FIRE]
algo:
  name: jerk
  lanes: 4
  moves: [1, 2, 3, 4]
trainer:
  eval_every: null

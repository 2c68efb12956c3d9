description: Dodge ViZDoom's fireballs for a minute.
env:
  id: doom:take_cover
  kwargs: {timeout: 2100}  # The scenario has no limit of its own.
task:
  signals:
    health: {info: health}
    dead: {info: dead}
  events:
    died: {rose: dead}
    survived: {signal: truncated, equals: 1}
  success: {when: survived, bootstrap: true}
  failure: died
  rewards:
    env: {scale: 0.01}
    health: {change: health, scale: 0.02}
episodes: 100
actions: sampled
at_least:
  success_rate: 0.95
budget: 10_000_000

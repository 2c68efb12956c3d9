description: Stay alive on ViZDoom's acid floor for a minute, by picking up medical kits.
env: doom:health_gathering
task:
  signals:
    health: {info: health}
    dead: {info: dead}
  events:
    healed: {rose: health}
    died: {rose: dead}
    survived: {signal: truncated, equals: 1}
  success: {when: survived, bootstrap: true}
  failure: died
  rewards:
    env: {scale: 0.01}
    healed: {when: healed, scale: 0.5}
  inputs: health
episodes: 100
actions: sampled
at_least:
  success_rate: 0.95
budget: 10_000_000

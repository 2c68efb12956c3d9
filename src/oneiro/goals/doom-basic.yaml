description: Shoot the monster in ViZDoom's Basic.
env: doom:basic
task:
  signals:
    kills: {info: killcount}
  events:
    kill: {rose: kills}
  # The scenario pays for the kill and ends by itself.
  success: {when: kill, ends: false}
episodes: 100
actions: sampled
at_least:
  success_rate: 0.95
budget: 2_000_000

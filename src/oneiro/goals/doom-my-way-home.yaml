description: Find the vest in ViZDoom's maze of rooms.
env: doom:my_way_home
task:
  signals:
    finished: {info: finished}
  events:
    arrived: {rose: finished}
  success: arrived
episodes: 100
actions: sampled
at_least:
  success_rate: 0.95
budget: 10_000_000

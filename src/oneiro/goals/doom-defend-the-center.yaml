description: Kill 10 monsters that close in from all sides, in ViZDoom.
env: doom:defend_the_center
task:
  signals:
    kills: {info: killcount}
episodes: 100
actions: sampled
at_least:
  mean_kills: 10
budget: 10_000_000

extends: doom-my-way-home
description: Reach the vest at the end of ViZDoom's corridor, past six gunmen.
env: doom:deadly_corridor
task:
  signals:
    kills: {info: killcount}
    health: {info: health}
    dead: {info: dead}
  events:
    died: {rose: dead}
  failure: died
  rewards:
    env: {scale: 0.01}
    kills: {change: kills, scale: 2}
    health: {change: health, scale: 0.02}

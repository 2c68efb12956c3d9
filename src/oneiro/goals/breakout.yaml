extends: pong
description: Score 300 points in Atari's Breakout.
env: atari:breakout
task:
  rewards:
    env: {clip: 1}
at_least:
  mean_return: 300

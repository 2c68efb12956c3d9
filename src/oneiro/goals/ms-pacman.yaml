extends: breakout
description: Score 1,500 points in Atari's Ms. Pac-Man.
env: atari:ms_pacman
at_least:
  mean_return: 1500

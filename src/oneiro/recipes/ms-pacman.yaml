extends: breakout
description: PPO on Ms. Pac-Man. It has not been run to its goal.
goal: ms-pacman

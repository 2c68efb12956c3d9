extends: frozenlake
description: PPO crosses the large frozen lake.
env: compiled:FrozenLake8x8-v1
goal: frozenlake-8x8
algo:
  discount: 0.997

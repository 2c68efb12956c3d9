extends: cliffwalking
description: PPO passes the cliff on slippery ground.
env: compiled:CliffWalkingSlippery-v1
goal: cliffwalking-slippery
trainer:
  eval_episodes: 1000

extends: taxi
description: PPO drives the taxi, choosing only among the actions that its mask allows.
env:
  action_mask: true

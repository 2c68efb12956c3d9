extends: doom-defend-the-center
description: PPO on ViZDoom's Deathmatch. It has not been run for its budget.
goal: doom-deathmatch
trainer:
  eval_every: 1_000_000
  stop_on_goal: false

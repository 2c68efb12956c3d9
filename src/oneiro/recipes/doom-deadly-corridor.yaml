extends: doom-defend-the-center
description: PPO on ViZDoom's Deadly Corridor. It has not been run to its goal.
goal: doom-deadly-corridor

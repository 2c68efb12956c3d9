extends: doom-defend-the-center
description: PPO on ViZDoom's Defend the Line. It has not been run to its goal.
goal: doom-defend-the-line

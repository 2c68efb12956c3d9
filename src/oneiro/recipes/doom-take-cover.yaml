extends: doom-defend-the-center
description: PPO on ViZDoom's Take Cover. It has not been run to its goal.
goal: doom-take-cover

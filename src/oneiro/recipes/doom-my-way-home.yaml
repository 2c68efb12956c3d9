extends: doom-defend-the-center
description: PPO on ViZDoom's My Way Home. It has not been run to its goal.
goal: doom-my-way-home

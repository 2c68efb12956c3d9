extends: doom-defend-the-center
description: PPO on ViZDoom's Health Gathering Supreme. It has not been run to its goal.
goal: doom-health-gathering-supreme

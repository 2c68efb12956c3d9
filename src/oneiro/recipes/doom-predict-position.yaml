extends: doom-defend-the-center
description: PPO on ViZDoom's Predict Position. It has not been run to its goal.
goal: doom-predict-position

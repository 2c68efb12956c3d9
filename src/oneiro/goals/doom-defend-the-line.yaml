extends: doom-defend-the-center
description: Kill 5 monsters that keep coming back, in ViZDoom.
env: doom:defend_the_line
at_least:
  mean_kills: 5

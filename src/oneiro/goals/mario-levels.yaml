extends: mario
description: Clear the first level of each of Super Mario Bros.' eight worlds with one agent.
task:
  levels: [Level1-1, Level2-1, Level3-1, Level4-1, Level5-1, Level6-1, Level7-1, Level8-1]
at_least:
  worst_success_rate: 1
rank_by: success_rate

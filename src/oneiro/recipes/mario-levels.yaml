extends: mario
description: PPO on eight levels of Super Mario Bros. It needs your own ROM, and has never been run.
goal: mario-levels
algo: {lanes: 16, rollout_length: 256}

extends: mario
description: PPO on the whole of Super Mario Bros. It needs your own ROM, and has never been run.
goal: mario-game
algo: {discount: 0.99}
trainer: {eval_every: 1_000_000, eval_episodes: 8}

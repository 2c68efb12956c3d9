extends: mario
description: Play Super Mario Bros. from its start to the axe of its last castle, on the game's own lives.
task:
  events:
    last_world: {signal: world, equals: 7}
    rescued: {changed: mode, equals: 2, during: last_world}
    game_over: {signal: lives, below: 0}
    next_world: {rose: world}
  success: rescued
  failure: game_over
  rewards:
    flagpole: {when: flagpole, scale: 2.5}
    world: {when: next_world, change: world, scale: 5}
  # Some pipes must be entered, from above or from the side.
  actions: [NOOP, RIGHT, RIGHT+A, RIGHT+B, RIGHT+A+B, A, LEFT, LEFT+A, LEFT+B, LEFT+A+B, DOWN, UP]
max_steps: 27_000  # Half an hour, where the emulator cuts an episode.
rank_by: mean_world

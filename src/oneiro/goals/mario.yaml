description: Clear the first level of Super Mario Bros., from your own ROM.
env: retro:SuperMarioBros-Nes-v0
task:
  signals:
    x: {ram: [0x6D, 0x86]}
    height: {ram: 0xB5}  # In screens: 1 is the visible one, and 2 the pit below it.
    routine: {ram: 0x0E}  # What the game is doing with Mario.
    mode: {ram: 0x770}
    world: {ram: 0x75F}  # From 0.
    lives: {ram: 0x75A, encoding: signed}
    time: {ram: [0x7F8, 0x7F9, 0x7FA], encoding: digits}
  events:
    flagpole: {changed: routine, above: 3, below: 6}
    axe: {changed: mode, equals: 2}
    hit: {changed: routine, equals: 11}
    pit: {rose: height, equals: 2}
    life_lost: {fell: lives}
    playing: {signal: routine, equals: 8}
    moved: {changed: x, during: playing}
    stuck: {unchanged: x, during: playing, held: 300}
  success: [flagpole, axe]
  failure: [hit, life_lost]
  timeout: stuck
  rewards:
    env: {scale: 0}
    progress: {when: moved, change: x, scale: 0.025, clip: 0.4}
    clock: {scale: -0.01}
    hit: {when: hit, scale: -1.5}
    pit: {when: pit, scale: -1.5}
    cleared: {when: success, scale: 5}
  actions: [NOOP, RIGHT, RIGHT+A, RIGHT+B, RIGHT+A+B, A, LEFT]
episodes: 100
actions: greedy
at_least:
  success_rate: 1
budget: 50_000_000

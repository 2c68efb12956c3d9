description: Kill as many monsters as possible in ViZDoom's arena. It has no threshold.
env: doom:deathmatch
task:
  signals:
    kills: {info: killcount}
    health: {info: health}
    ammo: {info: ammo}
    damage: {info: damagecount}
  rewards:
    damage: {change: damage, scale: 0.01}
    health: {change: health, scale: 0.005, clip: 0.5}
  inputs: [health, ammo]
episodes: 100
actions: sampled
rank_by: mean_kills
budget: 100_000_000

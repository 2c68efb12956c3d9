description: Outrun the coyote in Atari's Road Runner, under sticky actions. Runs are ranked by score.
env: atari:road_runner
episodes: 30
actions: greedy
max_steps: 27_000
budget: 1_000_000

description: Score 2,500 in Montezuma's Revenge, played without chance.
env:
  id: atari:montezuma_revenge
  kwargs: {sticky: 0, noops: 0}
episodes: 1
actions: greedy
max_steps: 3000
at_least:
  mean_return: 2500
budget: 10_000_000

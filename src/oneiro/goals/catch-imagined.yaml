description: Catch four balls in five, from pixels. It is the mark for agents that learn only from imagined frames.
env: compiled:Catch-v0
episodes: 1000
actions: greedy
at_least:
  mean_return: 0.8

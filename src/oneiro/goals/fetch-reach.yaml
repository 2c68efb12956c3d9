description: Bring Fetch's gripper to a point and keep it there. Each of 50 steps away from it costs 1.
env: robotics:FetchReach-v4
episodes: 100
actions: greedy
at_least:
  mean_return: -2.5
budget: 50_000

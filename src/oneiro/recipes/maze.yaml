description: Go-Explore finds a sequence of actions through the maze.
goal: maze
steps: 100_000
algo:
  name: go-explore
  explore_length: 30
  persistence: 0.5  # Its corridors are a few steps long.

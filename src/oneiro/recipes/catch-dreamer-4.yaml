description: A small Dreamer 4 learns to catch better than the player whose recordings it is given as data.
goal: catch-offline
steps: 12_000
algo:
  name: dreamer-4
trainer:
  # Choosing a checkpoint by playing would not be learning from recordings alone.
  eval_every: null

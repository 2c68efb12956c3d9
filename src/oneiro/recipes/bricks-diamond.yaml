description: A small DIAMOND model learns to predict bricks from recordings.
# oneiro train bricks --out runs/bricks
# oneiro record runs/bricks --out bricks-data --episodes 400 --actions sampled --max-steps 300
data: bricks-data
steps: 4000
algo:
  name: diamond
trainer:
  eval_every: 1000

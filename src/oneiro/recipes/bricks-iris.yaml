description: A small IRIS model learns to predict bricks from recordings.
# oneiro train bricks --out runs/bricks
# oneiro record runs/bricks --out bricks-data --episodes 400 --actions sampled --max-steps 300
data: bricks-data
steps: 5000
algo:
  name: iris
  # One frame tells the whole state.
  context: 1
  sequence_length: 2
  batch_size: 24
  codes: 512
  tokenizer_learning_rate: {start: 8e-3, end: 1e-3}
  tokenizer_end: 0.25
  learning_rate: {start: 8e-3, end: 2e-4}
  dynamics_start: 0.15
trainer:
  eval_every: 2000

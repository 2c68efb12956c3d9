description: I-JEPA learns features of noisy gratings, which benchmarks/i_jepa_probe.py draws. Give their folder as data.
env:
  grey: true
steps: 10_000
algo:
  name: i-jepa
trainer:
  eval_every: 2500

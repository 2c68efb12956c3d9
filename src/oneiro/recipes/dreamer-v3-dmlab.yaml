description: DreamerV3's published settings for DMLab-30.
env:
  id: dmlab:rooms_collect_good_objects_train
  workers: 16
  worker_timeout: 600  # A reset may compile a map.
steps: 26_000_000
goal:
  episodes: 100
  actions: sampled
algo:
  name: dreamer-v3
  preset: paper
trainer:
  eval_every: null
  checkpoint_minutes: 15

description: DreamerV3's published settings for DMLab-30. It needs a suite called dmlab.
env:
  id: dmlab:rooms_collect_good_objects_train
  action_repeat: 4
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

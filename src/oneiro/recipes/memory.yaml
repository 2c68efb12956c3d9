description: Recurrent PPO remembers a cue in BSuite's memory task. With algo.memory=none it can only guess.
goal: memory
steps: 40_000
algo:
  name: ppo
  memory: gru
trainer:
  eval_every: null

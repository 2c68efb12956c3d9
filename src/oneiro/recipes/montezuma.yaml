description: Go-Explore searches Montezuma's Revenge, with cells from the console's memory.
goal: montezuma
minutes: 60
env:
  task:
    signals:
      room: {ram: 3}
      x: {ram: 42}
      y: {ram: 43}
      level: {ram: 57}
      lives: {ram: 58}
      held: {ram: 65}  # A bit for each key, sword, torch and amulet.
    events:
      died: {fell: lives}
    failure: died
algo:
  name: go-explore
  lanes: 16
  explore_length: 40
  persistence: 0.9
  longest: 3000
  cells:
    signals: {room: 1, level: 1, held: 1, x: 12, y: 16}
trainer:
  eval_every: 50_000
  eval_episodes: 1
  stop_on_goal: true

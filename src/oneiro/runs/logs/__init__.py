"""TensorBoard and Weights & Biases. Each is fed from the run's files by a process of its own, so that it can fail
or hang without harm. `relays` is the trainer's side, and `follower` that process.
"""

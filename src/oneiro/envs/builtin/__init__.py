"""The `compiled:` suite: twins of Gymnasium's small environments in pure JAX, and a bandit."""

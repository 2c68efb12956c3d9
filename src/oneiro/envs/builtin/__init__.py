"""The `compiled:` suite's ids, and its twins of Gymnasium's small environments in pure JAX."""

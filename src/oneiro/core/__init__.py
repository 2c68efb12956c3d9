"""What every layer agrees on: `Step`, specs, the interfaces, errors, settings and the registry.

Nothing here imports JAX, so environment workers and `oneiro --help` start quickly.
"""

"""Simulators of every kind, turned into batches that report `Step`s, and the two ways of collecting from them.

Only the modules for compiled environments and for collection import JAX; workers never do.
"""

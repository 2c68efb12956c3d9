"""Layers and the optimiser. Layers take batches, keep float32 weights, and compute in their input's dtype."""

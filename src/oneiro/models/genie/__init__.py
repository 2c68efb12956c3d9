"""Genie: a video tokenizer, a model that finds latent actions, and dynamics that fill in masked tokens."""

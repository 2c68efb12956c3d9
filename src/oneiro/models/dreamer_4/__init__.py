"""Dreamer 4's world model: a causal tokenizer, and a transformer that denoises its latents one frame at a time."""

"""IRIS's world model: a tokenizer that turns a frame into a few tokens, and a transformer that predicts them."""

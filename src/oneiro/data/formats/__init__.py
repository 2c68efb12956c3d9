"""One module for each layout of recordings on disk. None imports JAX, PyTorch or TensorFlow, and none unpickles."""

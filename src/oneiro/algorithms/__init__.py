"""One module for each way of training: its settings and its mathematics. None imports another."""

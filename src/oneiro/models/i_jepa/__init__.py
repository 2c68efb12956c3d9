"""I-JEPA: the masks that hide blocks of a picture, and the network that predicts their features."""

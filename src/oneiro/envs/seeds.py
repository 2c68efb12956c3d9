"""Episode seeds. Evidence, checkpoint selection and training each own a block, so they never overlap."""

import numpy as np

from oneiro.core.step import Array

BLOCK = 2**29
EVIDENCE, SELECTION, TRAINING = 0, BLOCK, 2 * BLOCK


def training_seeds(run_seed: int, lanes: int) -> np.ndarray:
    """Return the seed of each lane's first training episode."""
    offset = int(np.random.SeedSequence(run_seed).generate_state(1)[0])
    return (TRAINING + (offset + np.arange(lanes)) % BLOCK).astype(np.int32)


def next_seeds(seeds: Array) -> Array:
    """Return each lane's following seed. Lanes take turns through the block and wrap inside it."""
    return seeds - seeds % BLOCK + (seeds + len(seeds)) % BLOCK

"""Episode seeds. Evidence, checkpoint selection, training and recording each own a block, so they never overlap."""

from collections.abc import Iterator

import numpy as np

from oneiro.core.step import Array

BLOCK = 2**29
EVIDENCE, SELECTION, TRAINING, RECORDING = range(0, 4 * BLOCK, BLOCK)


def training_seeds(run_seed: int, lanes: int) -> np.ndarray:
    """Return the seed of each lane's first training episode."""
    return (TRAINING + (_offset(run_seed) + np.arange(lanes)) % BLOCK).astype(np.int32)


def recording_seeds(seed: int) -> Iterator[int]:
    """Yield the seeds of recorded episodes. Neighbouring values of `seed` start far apart."""
    return (RECORDING + (_offset(seed) + episode) % BLOCK for episode in range(BLOCK))


def next_seeds(seeds: Array, lanes: int | None = None) -> Array:
    """Return each lane's following seed. All `lanes`, by default these, take turns through the block and wrap in it."""
    return seeds - seeds % BLOCK + (seeds + (lanes or len(seeds))) % BLOCK


def _offset(seed: int) -> int:
    return int(np.random.SeedSequence(seed).generate_state(1)[0])

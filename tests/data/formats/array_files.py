"""What the tests of the HDF5, Arrow and NumPy formats share."""

import json
import tempfile
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError, OneiroWarning
from oneiro.data.dataset import open_dataset

SAMPLES = Path(__file__).parents[4] / "shared" / "datasets"

quick = settings(
    max_examples=15, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
damage = st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
"""Where a file is hurt, and the bits that are flipped there; none means that it is cut."""


def sample(name):
    if not (folder := SAMPLES / name).is_dir():
        pytest.skip(f"the sample datasets are not at {SAMPLES}")
    return open_dataset(folder), json.loads((folder / "expected.json").read_bytes())


def scratch():
    """A new folder for each of a property's examples, below the test's own."""
    return Path(tempfile.mkdtemp(dir=Path.cwd()))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save_hdf5(file, **arrays):
    with h5py.File(file, "w") as root:
        root.update(arrays)
    return file


def read_damaged(dataset, file, harm):
    """Damage a file, and return the episodes or None. Any error must be oneiro's, and say where."""
    content, (share, bits) = bytearray(file.read_bytes()), harm
    place = int(share * len(content))
    content[place] ^= bits
    file.write_bytes(content if bits % 4 else content[:place])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OneiroWarning)
        try:
            opened = open_dataset(dataset)
            opened.summaries()
            return list(opened)
        except OneiroError as error:
            assert str(dataset) in str(error)
    return None

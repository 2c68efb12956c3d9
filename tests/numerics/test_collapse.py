import jax
import numpy as np
import pytest

from oneiro.numerics.collapse import effective_rank, spread


def test_rows_that_differ_equally_in_some_directions_have_that_rank():
    measure = jax.jit(lambda x: (effective_rank(x), spread(x)))
    for directions in (0, 1, 3):
        steps = np.diag(np.arange(4) < directions) * np.float32(2)
        rank, deviation = measure(np.concatenate([steps, -steps]) + 7)
        assert rank == pytest.approx(max(directions, 1), abs=0.02)
        assert deviation == pytest.approx(directions / 4)

import jax
import numpy as np
import pytest
from scipy import stats

from oneiro.numerics.shuffling import shuffles


@pytest.mark.parametrize("size", [1, 2, 1000, 1024, 1025])
def test_each_order_holds_every_index_once(size):
    assert (np.sort(shuffles(jax.random.key(0), 3, size)) == np.arange(size)).all()


def test_all_orders_are_equally_likely():
    _, counts = np.unique(shuffles(jax.random.key(0), 24_000, 4), axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001

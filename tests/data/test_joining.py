import jax
import jax.numpy as jnp
import numpy as np
import pytest

import oneiro
from tests.data.toys import counting, dial_episodes


def test_episodes_and_batches_join_with_lengths_and_masks():
    short, gapped, long = counting(1, 1, terminated=True), counting(2, 2, final=False), counting(3, 3)
    batch = oneiro.join([oneiro.join([short, gapped]), long])
    assert batch.lengths.tolist() == [1, 2, 3]
    assert batch.rewards.tolist() == [[100.5, 0, 0], [200.5, 201.5, 0], [300.5, 301.5, 302.5]]
    assert (batch.mask == (batch.rewards > 0)).all()
    assert batch.observation_mask.sum(1).tolist() == [2, 2, 4]
    assert batch.terminated.tolist() == [True, False, False]
    for found, expected in zip(batch, (short, gapped, long), strict=True):
        np.testing.assert_equal(vars(found), vars(expected))


def test_a_padded_row_changes_neither_a_mean_nor_its_gradient():
    batch = oneiro.join([counting(1, 1), counting(3, 3)])
    values = jnp.where(batch.mask, batch.rewards, jnp.nan)
    mean, gradient = jax.jit(jax.value_and_grad(batch.mean))(values)
    assert mean == pytest.approx((100.5 + 300.5 + 301.5 + 302.5) / 4)
    assert (gradient == batch.mask / 4).all()
    assert batch.mean(batch.observations["obs"]) == pytest.approx((100 + 101 + 300 + 301 + 302 + 303) / 6)


def test_what_cannot_be_joined_is_refused():
    with pytest.raises(oneiro.OneiroError, match=r"episode 1 has button"):
        oneiro.join([counting(0, 2), *dial_episodes(1)])
    with pytest.raises(oneiro.OneiroError, match="at least one"):
        oneiro.join([])

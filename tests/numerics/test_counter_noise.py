import jax
import numpy as np
import pytest

from oneiro.numerics.counter_noise import random_normal, random_words

KEY = np.uint32([0, 0])


def test_numpy_and_jax_draw_the_same_words():
    compiled = jax.jit(lambda key: random_words(key, 3, (4, 5)))(KEY + 7)
    np.testing.assert_array_equal(compiled, random_words(KEY + 7, 3, (4, 5), np), strict=True)


def test_every_bit_is_fair_and_unrelated_to_its_neighbours_other_streams_and_other_keys():
    words = random_words(KEY, 0, (40_001,), np)
    others = [
        random_words(KEY, 1, (40_000,), np),
        *(random_words(key, 0, (40_000,), np) for key in np.eye(2, dtype="u4")),
    ]
    bits = np.concatenate([x[:, None] >> np.arange(32) & 1 for x in (words[:-1], words[1:], *others)], 1)
    # Five standard errors.
    assert np.abs(bits.mean(0) - 0.5).max() < 5 * 0.5 / 200
    assert np.abs(np.corrcoef(bits.T) - np.eye(160)).max() < 5 / 200


def test_normal_numbers_have_a_normal_distributions_quantiles():
    numbers = jax.jit(random_normal, static_argnums=(1, 2))(KEY, 0, (200_000,))
    assert np.quantile(numbers, [0.00135, 0.15866, 0.5, 0.97725]) == pytest.approx([-3, -1, 0, 2], abs=0.05)

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.numerics.proportional import draw_in_proportion


@pytest.mark.parametrize(("xp", "size"), [(np, 2), (np, 16), (np, 17), (np, 5000), (jnp, 300)])
def test_it_finds_what_a_search_of_the_running_sum_does(xp, size):
    random = np.random.default_rng(0)
    weights = random.integers(0, 3, size).astype(np.float32)
    weights[0] = 1
    points = np.arange(weights.sum(), dtype=np.float32) + 0.5
    draw = draw_in_proportion if xp is np else jax.jit(draw_in_proportion, static_argnums=2)
    assert draw(weights, points / weights.sum(), xp).tolist() == np.searchsorted(weights.cumsum(), points).tolist()


def test_rounding_never_leads_to_a_weight_of_zero():
    random = np.random.default_rng(0)
    for _ in range(50):
        weights = (10 ** random.uniform(-6, 3, 1000) * (random.random(1000) < 0.05)).astype(np.float32)
        edges = np.float32([0, 1 - 2**-24, *np.minimum(weights.cumsum() / weights.sum(), 1 - 2**-24)])
        assert weights[draw_in_proportion(weights, edges, np)].all()


def test_without_any_weight_it_stays_in_range():
    assert draw_in_proportion(np.zeros(20, np.float32), np.float32([0.9]), np).tolist() == [0]

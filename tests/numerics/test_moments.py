import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.numerics.moments import RunningMoments, RunningRange, standardise


def test_running_moments_equal_those_of_all_the_rows_that_count():
    rng = np.random.default_rng(0)
    values, weight = rng.normal(5, 3, (4, 50, 2)).astype(np.float32), (rng.random((4, 50)) < 0.7) * 1.0
    weight[0] = 0
    values[weight == 0] = 1e6
    moments = RunningMoments.empty((2,))
    for batch, counts in zip(values, weight, strict=True):
        moments = moments.update(jnp.asarray(batch), jnp.asarray(counts))
    assert np.asarray(moments.mean) == pytest.approx(values[weight > 0].mean(0), rel=1e-5)
    assert np.asarray(moments.variance) == pytest.approx(values[weight > 0].var(0), rel=1e-4)


@pytest.mark.parametrize("constant", [0.0, 0.1, 12345.678])
def test_a_constant_feature_normalises_to_nearly_zero(constant):
    values = jnp.full(1000, constant)
    assert abs(RunningMoments.empty().update(values, jnp.ones(1000)).normalise(values)).max() < 0.1


def test_standardising_ignores_masked_rows_and_leaves_a_single_value_alone():
    assert standardise(jnp.array([1.0, 3, 99]), jnp.array([1.0, 1, 0]))[:2].tolist() == pytest.approx([-1, 1])
    assert standardise(jnp.array([4.0, 99]), jnp.array([1.0, 0]))[0] == 4


def test_a_running_range_creeps_from_zero_to_the_5th_and_95th_percentiles_and_its_scale_is_at_least_one():
    running, values = RunningRange.empty(), jnp.linspace(-20, 30, 12).reshape(3, 4)
    for count in range(1, 6):
        running, share = running.update(values), 1 - 0.99**count
        assert np.array(running) == pytest.approx([-17.5 * share, 27.5 * share], rel=1e-5)
        assert float(running.scale) == pytest.approx(max(1, 45 * share), rel=1e-5)

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from oneiro.core.interfaces import Setup
from oneiro.core.spec import Spec
from oneiro.nn.optimiser import Optimiser, clipped, laprop
from tests.algorithms.dreamer_oracle import laprop_step

BATCH = jnp.arange(12.0)
START = {"a": jnp.float32(1), "b": jnp.float32(0)}


def optimiser(direction=None, **setup):
    return Optimiser(Setup(Spec((), ()), 1, **setup), direction or optax.identity())


def squared_error(parameters, batch):
    return ((parameters["a"] - batch) ** 2).mean() + 3 * parameters["b"], {"mean": batch.mean()}


@pytest.mark.parametrize("accumulate", [1, 3, 5, 100])
def test_accumulation_gives_the_whole_batchs_step_and_each_part_has_its_rate(accumulate):
    sgd = optimiser(accumulate=accumulate)
    after, _, metrics = sgd.step(squared_error, START, sgd.init(START), BATCH, {"a": 0.1, "b": 1.0})
    assert (float(after["a"]), float(after["b"])) == pytest.approx((1 + 0.1 * 9, -3))
    assert float(metrics["grad_norm"]) == pytest.approx(np.hypot(9, 3))
    assert float(metrics["mean"]) == pytest.approx(5.5)


def test_accumulation_shows_the_loss_only_pieces():
    sizes, sgd = set(), optimiser(accumulate=5)
    sgd.step(lambda p, x: sizes.add(len(x)) or squared_error(p, x), START, sgd.init(START), BATCH, 0.1)
    assert sizes == {2}


def test_the_global_norm_is_clipped_and_reported_unclipped():
    sgd = optimiser(clipped(optax.identity(), 0.5))
    after, _, metrics = sgd.step(squared_error, START, sgd.init(START), BATCH, 1.0)
    assert np.hypot(after["a"] - 1, after["b"]) == pytest.approx(0.5)
    assert float(metrics["grad_norm"]) == pytest.approx(np.hypot(9, 3))


def through_float16(slope):
    return lambda p, _: (p["a"].astype(jnp.float16).astype(jnp.float32) * slope, {})


def test_loss_scaling_saves_a_gradient_that_float16_would_round_to_zero():
    moved = {}
    for precision in ("float32", "float16"):
        sgd = optimiser(precision=precision)
        moved[precision] = 1 - sgd.step(through_float16(1e-8), START, sgd.init(START), BATCH, 1e7)[0]["a"]
    assert moved["float32"] == 0
    assert float(moved["float16"]) == pytest.approx(0.1, rel=0.01)


def test_an_overflow_skips_the_step_and_halves_the_scale_until_it_fits():
    adam = optimiser(optax.scale_by_adam(), precision="float16")
    step = jax.jit(lambda p, state: adam.step(through_float16(40.0), p, state, BATCH, 0.1))
    parameters, state, history = START, adam.init(START), []
    for _ in range(3):
        parameters, state, metrics = step(parameters, state)
        history.append((float(metrics["skipped"]), float(metrics["loss_scale"]), round(float(parameters["a"]), 3)))
    assert history == [(1, 2048, 1), (1, 1024, 1), (0, 1024, 0.9)]


def test_the_scale_doubles_after_a_long_calm():
    sgd = optimiser(precision="float16")
    calm = sgd.init(START)._replace(finite_steps=jnp.int32(999))
    assert sgd.step(through_float16(1.0), START, calm, BATCH, 0.1)[1].loss_scale == 8192


def test_laprop_clips_each_whole_tensor_then_normalises_and_only_then_averages():
    rng, descent = np.random.default_rng(0), optimiser(laprop())
    expected = {"kernel": rng.normal(size=(4, 3)), "zeros": np.zeros(3), "faint": np.ones(2), "unused": np.ones(2)}
    sizes = {"kernel": 0.3, "zeros": 1e-3, "faint": 1e-12, "unused": 0}

    @jax.jit
    def step(parameters, state, gradient):
        return descent.step(lambda p, _: (optax.tree.vdot(p, gradient), {}), parameters, state, BATCH, 0.01)[:2]

    parameters = jax.tree.map(np.float32, expected)
    state, moments = descent.init(parameters), dict.fromkeys(expected, (0, 0))
    # Clipping shows only where it treats steps differently, so gradients swing to both sides of the limit.
    for count, swing in enumerate([30, 0.1, 5, 0.3, 100, 0.01], 1):
        gradient = {name: swing * sizes[name] * rng.normal(size=x.shape) for name, x in expected.items()}
        parameters, state = step(parameters, state, gradient)
        for name in expected:
            expected[name], moments[name] = laprop_step(expected[name], gradient[name], moments[name], count, 0.01)
            np.testing.assert_allclose(parameters[name], expected[name], atol=2e-6, err_msg=name)


def test_accumulation_hands_back_results_that_are_no_means_in_the_batchs_order():
    sgd = optimiser(accumulate=3)
    _, _, metrics = sgd.step(lambda p, x: (p["a"], {"rows": {"twice": 2 * x}}), START, sgd.init(START), BATCH, 0.1)
    assert np.array_equal(metrics["rows"]["twice"], 2 * BATCH)

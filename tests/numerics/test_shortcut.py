from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.numerics.shortcut import Level, Shortcut

SHORTCUT = Shortcut(finest=8)
RANDOM = np.random.default_rng(0)
CLEAN, NOISE = RANDOM.normal(size=(2, 4, 2, 3)).astype(np.float32)
LEVEL = Level(signal=np.array([0, 4, 6, 7]), halvings=np.array([0, 1, 2, 3]))


def test_steps_are_equally_likely_and_signals_lie_evenly_on_the_grid_of_their_step():
    count = 64_000
    level = jax.jit(SHORTCUT.draw)(jax.random.key(0), np.arange(2 * count) < count)
    drawn = list(zip(level.halvings.tolist(), level.signal.tolist(), strict=True))
    expected = {(h, signal): count / 4 / 2**h for h in range(4) for signal in range(0, 8, 8 >> h)}
    assert Counter(drawn[:count]) == pytest.approx(expected, rel=0.1)
    assert Counter(drawn[count:]) == pytest.approx({(3, signal): count / 8 for signal in range(8)}, rel=0.1)


def test_the_target_is_that_of_the_papers_equations():
    def network(y, tau, d):
        return 0.5 * y + tau - 2 * d

    def denoise(noisy, level):
        return network(noisy, level.signal[:, None, None] / 8, 0.5 ** level.halvings[:, None, None])

    tau, d = LEVEL.signal[:, None, None] / 8, 0.5 ** LEVEL.halvings[:, None, None]
    y = (1 - tau) * NOISE + tau * CLEAN
    first = (network(y, tau, d / 2) - y) / (1 - tau)
    between = y + first * d / 2
    second = (network(between, tau + d / 2, d / 2) - between) / (1 - tau - d / 2)
    predicted = network(y, tau, d)
    bootstrap = (1 - tau) ** 2 * ((predicted - y) / (1 - tau) - (first + second) / 2) ** 2
    expected = ((0.9 * tau + 0.1) * np.where(d == 1 / 8, (predicted - CLEAN) ** 2, bootstrap)).mean((1, 2))

    @jax.jit
    def loss(level):
        noisy = SHORTCUT.noised(CLEAN, NOISE, level)
        return SHORTCUT.loss(denoise(noisy, level), SHORTCUT.target(denoise, CLEAN, noisy, level), level)

    np.testing.assert_allclose(loss(LEVEL), expected, rtol=1e-4)


def test_no_gradient_passes_through_the_half_steps():
    def total(scale):
        return SHORTCUT.target(lambda noisy, _: scale * noisy, CLEAN, NOISE, LEVEL).sum()

    assert jax.jit(jax.grad(total))(2.0) == 0


@pytest.mark.parametrize("steps", [1, 4, 8])
def test_sampling_visits_the_levels_of_its_step_and_ends_at_the_last_prediction(steps):
    def denoise(noisy, level):
        return jnp.zeros_like(noisy) + (10 * level.signal + level.halvings)[:, None, None]

    np.testing.assert_allclose(SHORTCUT.sample(denoise, NOISE, steps), 10 * (8 - 8 / steps) + np.log2(steps), atol=1e-5)


def test_samples_of_the_ideal_denoiser_land_on_two_outcomes_rather_than_between_them():
    def ideal(noisy, level):
        tau = level.signal[:, None, None] / 8
        return jnp.tanh(tau * noisy / (1 - tau) ** 2)

    drawn = np.ravel(SHORTCUT.sample(ideal, RANDOM.normal(size=(2000, 1, 1)).astype(np.float32), 8))
    assert (np.abs(drawn) > 0.9).mean() > 0.95
    assert (drawn > 0).mean() == pytest.approx(0.5, abs=0.05)


def test_the_context_takes_a_level_that_training_visits():
    assert [int(SHORTCUT.nearest(signal, ()).signal) for signal in (1, 0.9, 0.5, 0)] == [7, 7, 4, 0]

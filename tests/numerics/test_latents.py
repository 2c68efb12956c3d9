import jax
import numpy as np
from scipy import special, stats

from oneiro.numerics.latents import OneHot

LOGITS = 2 * np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
PROBS = (0.99 * special.softmax(LOGITS, 1) + 0.01 / 4).astype(np.float32)
sample = jax.jit(lambda probs, uniform: OneHot(probs).sample(uniform))


def test_mixing_gives_every_class_its_part_of_the_uniform_share():
    mix = jax.jit(lambda logits: OneHot.mixed(logits, 0.01).probs)
    np.testing.assert_allclose(mix(LOGITS), PROBS, rtol=1e-5)
    np.testing.assert_allclose(np.min(np.asarray(mix(1e4 * LOGITS)), 1), 0.0025, rtol=1e-5)


def test_evenly_spread_noise_draws_each_class_as_often_as_its_probability():
    uniform = np.linspace(0, 1, 1000, endpoint=False, dtype=np.float32)[:, None, None] + np.zeros((2, 3), np.float32)
    drawn = np.asarray(sample(PROBS, uniform))
    assert np.array_equal(np.unique(drawn), [0, 1])
    assert np.all(drawn.sum(-2) == 1)
    np.testing.assert_allclose(drawn.mean(0), PROBS, atol=1.01e-3)


def test_noise_at_either_end_draws_one_possible_class_even_if_rounding_leaves_the_sum_short():
    probs = np.float32([[0, 0.3], [0.5, 0.3], [0.5, 0.399999]])
    assert np.array_equal(sample(probs, np.float32([0, 1 - 2**-24])), [[0, 0], [1, 0], [0, 1]])


def test_a_samples_gradient_passes_straight_to_the_probabilities():
    gradient = jax.jit(jax.grad(lambda probs: (LOGITS * sample(probs, np.full((2, 3), 0.5))).sum()))(PROBS)
    assert np.array_equal(gradient, LOGITS)


def test_divergence_and_entropy_are_summed_over_the_variables():
    divergence, entropy = jax.jit(lambda a, b: (a.divergence(b), a.entropy()))(OneHot(PROBS), OneHot(PROBS[::-1]))
    np.testing.assert_allclose(divergence, stats.entropy(PROBS, PROBS[::-1], axis=1).sum(-1), rtol=1e-5)
    np.testing.assert_allclose(entropy, stats.entropy(PROBS, axis=1).sum(-1), rtol=1e-5)

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.numerics.edm import preconditioning, sample, sampling_levels, training_levels


def test_the_networks_inputs_and_targets_have_unit_variance():
    random, sigma = np.random.default_rng(0), np.array([[0.01], [0.5], [20.0]])
    clean = 0.5 * random.normal(size=(3, 40_000))
    noisy = clean + sigma * random.normal(size=clean.shape)
    into, skip, out, level = map(np.asarray, jax.jit(preconditioning)(sigma))
    np.testing.assert_allclose([(into * noisy).std(1), ((clean - skip * noisy) / out).std(1)], 1, atol=0.02)
    np.testing.assert_allclose(out**2, sigma**2 * skip, rtol=1e-5)
    np.testing.assert_allclose(np.exp(4 * level), sigma, rtol=1e-5)


def test_noise_levels_are_the_published_ones():
    np.testing.assert_allclose(sampling_levels(3, 5), [5, 0.2831, 0.002, 0], rtol=2e-4)
    np.testing.assert_allclose(sampling_levels(1, 5), [5, 0], rtol=1e-6)
    found = jax.jit(training_levels)(np.array([-9.0, 0, 1, 9]), np.exp(-0.4))
    np.testing.assert_allclose(found, [0.002, np.exp(-0.4), np.exp(0.8), 20], rtol=1e-5)


@pytest.mark.parametrize(("sampler", "steps"), [("euler", 1), ("euler", 3), ("heun", 3)])
def test_a_denoiser_of_one_image_samples_that_image(sampler, steps):
    image = np.array([0.3, -0.7], np.float32)
    found = sample(lambda y, sigma: image, np.array([4, 1], np.float32), sampling_levels(steps, 5), sampler)
    np.testing.assert_allclose(found, image, atol=1e-6)


@pytest.mark.parametrize(("sampler", "order"), [("euler", 1), ("heun", 2)])
def test_on_normal_data_the_error_falls_with_the_samplers_order(sampler, order):
    # For data of unit variance the best denoiser is y / (1 + σ²), and y stays proportional to √(1 + σ²).
    def error(steps):
        return abs(sample(lambda y, s: y / (1 + s**2), jnp.sqrt(26.0), sampling_levels(steps, 5), sampler) - 1)

    assert float(error(33) / error(65)) == pytest.approx(2**order, rel=0.1)

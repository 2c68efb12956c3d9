"""The diffusion schedule, losses and samplers, against published constants and Gaussians with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from oneiro.numerics import ddpm

BETA = np.linspace(1e-4, 0.02, 1000)
KEPT = np.cumprod(1 - BETA)


def test_the_schedule_has_the_published_values():
    assert np.asarray(ddpm.chain().signal)[[0, 499, 999]] ** 2 == pytest.approx([0.9999, 0.07859, 4.036e-5], rel=2e-4)


def test_a_shorter_chain_keeps_the_original_times_and_noise_levels():
    short = ddpm.chain(4)
    assert short.time.tolist() == [0, 333, 666, 999]
    assert np.cumprod(1 - np.exp(np.float64(short.most_log_variance))) == pytest.approx(KEPT[::333], rel=1e-3)


def bound(clean, time, noise, guess, v):
    """The term of the variational bound in nats, from the densities themselves."""
    earlier = KEPT[time - 1] if time else 1
    least = BETA[time] * (1 - earlier) / (1 - KEPT[time]) if time else BETA[1] * (1 - KEPT[0]) / (1 - KEPT[1])
    noisy = np.sqrt(KEPT[time]) * clean + np.sqrt(1 - KEPT[time]) * noise
    true, mean = ((noisy - BETA[time] / np.sqrt(1 - KEPT[time]) * x) / np.sqrt(1 - BETA[time]) for x in (noise, guess))
    deviation = np.sqrt(BETA[time] ** ((1 + v) / 2) * least ** ((1 - v) / 2))
    if time:
        return np.log(deviation / np.sqrt(least)) + (least + (true - mean) ** 2) / (2 * deviation**2) - 0.5
    low, high = np.where(clean == -1, -np.inf, clean - 1 / 255), np.where(clean == 1, np.inf, clean + 1 / 255)
    return -np.log(norm.cdf(high, mean, deviation) - norm.cdf(low, mean, deviation))


def test_the_losses_are_the_squared_error_and_the_bound_in_bits_which_trains_only_the_variance():
    random, times = np.random.default_rng(0), np.array([0, 1, 30, 500, 999])
    clean = np.tile([-1, 1, 37 / 127.5 - 1, 200 / 127.5 - 1], (5, 1))
    noise, miss, v = random.normal(size=(3, 5, 4))
    guess = noise + miss / 2

    @jax.jit
    def measured(guess, v):
        def terms(*outputs):
            return ddpm.losses(lambda *_: outputs, jnp.float32(clean), times, jnp.float32(noise))

        return terms(guess, v), jax.grad(lambda *outputs: terms(*outputs)[1].sum(), (0, 1))(guess, v)

    (error, bits), (by_guess, by_v) = measured(guess, v)
    assert error == pytest.approx((miss**2).mean(1) / 4, rel=1e-5)
    expected = [bound(*row).mean() / np.log(2) for row in zip(clean, times, noise, guess, v, strict=True)]
    assert bits == pytest.approx(expected, rel=2e-3)
    assert not by_guess.any()
    assert by_v[:4].all()


@pytest.mark.parametrize(("sampler", "steps"), [("ddpm", 8), ("ddim", 500)])
def test_a_perfect_denoiser_gives_back_the_distribution_of_the_data(sampler, steps):
    """The data are N(0.3, 0.15²). With the best variance, DDPM is exact in however few steps."""
    times = np.linspace(0, 999, steps).round().astype(int)
    kept, earlier = KEPT[times], np.concatenate([[1], KEPT[times[:-1]]])
    beta, spread = 1 - kept / earlier, 0.15**2 * kept + 1 - kept
    best, least = beta * (0.15**2 * earlier + 1 - earlier) / spread, beta * (1 - earlier) / (1 - kept)
    v = np.zeros(1000)
    v[times[1:]] = 2 * np.log(best[1:] / least[1:]) / np.log(beta[1:] / np.minimum(least, beta - 1e-15)[1:]) - 1

    def predict(noisy, times):
        kept = jnp.float32(KEPT)[times, None]
        noise = jnp.sqrt(1 - kept) * (noisy - 0.3 * jnp.sqrt(kept)) / (0.15**2 * kept + 1 - kept)
        return noise, jnp.float32(v)[times, None]

    drawn = jax.jit(lambda keys: ddpm.sample(predict, keys, (2000,), steps, sampler))(
        jax.random.split(jax.random.key(0), 4)
    )
    assert (float(drawn.mean()), float(drawn.std())) == pytest.approx((0.3, 0.15), abs=0.006)

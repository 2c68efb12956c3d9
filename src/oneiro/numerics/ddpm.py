"""Denoising diffusion in discrete time with a learned variance: the schedule, the losses and two samplers.

See Ho et al. (2020), Nichol and Dhariwal (2021), and for DDIM, Song et al. (2021). Data lie in [-1, 1].
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

TIMES = 1000
Sampler = Literal["ddpm", "ddim"]
Batch = Float[Array, "batch *rest"]
Predictor = Callable[[Batch, Int[Array, " batch"]], tuple[Batch, Batch]]
"""From noisy data and their times to the noise in them, and to v, which places the variance between its bounds."""

_HALF_LEVEL = 1 / 255


class Levels(NamedTuple):
    """The constants of some steps of the chain, worked out in float64. A is the product of 1 - β so far."""

    time: Array
    """What the network is told, from 0 to 999 however few steps the chain has."""
    signal: Array
    """√A."""
    noise: Array
    """√(1 - A)."""
    earlier_signal: Array
    earlier_noise: Array
    clean_weight: Array
    """With `noisy_weight`, it gives the true posterior's mean."""
    noisy_weight: Array
    least_log_variance: Array
    """The true posterior's."""
    most_log_variance: Array
    """ln β."""

    def at(self, steps: Int[Array, " batch"], like: Batch) -> Self:
        return jax.tree.map(lambda x: x[steps].reshape(-1, *[1] * (like.ndim - 1)), self)

    def noised(self, clean: Batch, noise: Batch) -> Batch:
        return self.signal * clean + self.noise * noise

    def denoised(self, noisy: Batch, noise: Batch) -> Batch:
        return (noisy - self.noise * noise) / self.signal

    def posterior_mean(self, clean: Batch, noisy: Batch) -> Batch:
        return self.clean_weight * clean + self.noisy_weight * noisy

    def log_variance(self, v: Batch) -> Batch:
        return self.least_log_variance + (v + 1) / 2 * (self.most_log_variance - self.least_log_variance)


def chain(steps: int = TIMES) -> Levels:
    """Return the linear schedule at two or more evenly spaced times, with β worked out again between them."""
    times = np.linspace(0, TIMES - 1, steps).round().astype(int)
    kept = np.cumprod(1 - np.linspace(1e-4, 0.02, TIMES))[times]
    earlier = np.concatenate([[1], kept[:-1]])
    beta = 1 - kept / earlier
    variance = beta * (1 - earlier) / (1 - kept)
    variance[0] = variance[1]  # It is 0, and has no logarithm.
    roots = np.sqrt([kept, 1 - kept, earlier, 1 - earlier])
    weights = beta * np.sqrt(earlier) / (1 - kept), (1 - earlier) * np.sqrt(1 - beta) / (1 - kept)
    return Levels(jnp.int32(times), *map(jnp.float32, (*roots, *weights, np.log(variance), np.log(beta))))


def losses(predict: Predictor, clean: Batch, times: Int[Array, " batch"], noise: Batch) -> tuple[Array, Array]:
    """Return each example's squared error in the noise, and its term of the variational bound, in bits a number.

    The bound trains only the variance.
    """
    level = chain().at(times, clean)
    noisy = level.noised(clean, noise)
    guess, v = predict(noisy, times)
    mean, log_variance = (
        level.posterior_mean(level.denoised(noisy, lax.stop_gradient(guess)), noisy),
        level.log_variance(v),
    )

    log_ratio = level.least_log_variance - log_variance
    miss = (level.posterior_mean(clean, noisy) - mean) ** 2 * jnp.exp(-log_variance)
    divergence = (jnp.expm1(log_ratio) - log_ratio + miss) / 2
    bound = jnp.where(level.time == 0, -_log_probability(clean, mean, log_variance), divergence) / math.log(2)
    errors = ((guess - noise) ** 2, bound)
    return tuple(x.reshape(len(x), -1).mean(1) for x in errors)  # type: ignore[return-value]


def sample(predict: Predictor, keys: Array, shape: tuple[int, ...], steps: int, sampler: Sampler) -> Batch:
    """Draw one example for each key, which does not depend on the others. DDIM uses only the first noise."""

    def normal(number: Array | int) -> Batch:
        return jax.vmap(lambda key: jax.random.normal(jax.random.fold_in(key, number), shape))(keys)

    def back(noisy: Batch, level: Levels) -> tuple[Batch, None]:
        guess, v = predict(noisy, jnp.full(len(noisy), level.time))
        clean = level.denoised(noisy, guess).clip(-1, 1)
        if sampler == "ddim":
            return level.earlier_signal * clean + level.earlier_noise * (
                noisy - level.signal * clean
            ) / level.noise, None
        deviation = jnp.exp(level.log_variance(v) / 2) * (level.time > 0)
        return level.posterior_mean(clean, noisy) + deviation * normal(level.time), None

    return lax.scan(back, normal(TIMES), chain(steps), reverse=True)[0]


def _log_probability(clean: Batch, mean: Batch, log_variance: Batch) -> Batch:
    """Of a Gaussian falling into the pixel's one of 256 levels. Black and white take all that lies beyond."""
    below, above = (
        jax.scipy.special.ndtr((clean + edge - mean) * jnp.exp(-log_variance / 2))
        for edge in (-_HALF_LEVEL, _HALF_LEVEL)
    )
    inside = jnp.where(clean > 1 - _HALF_LEVEL, 1, above) - jnp.where(clean < _HALF_LEVEL - 1, 0, below)
    return jnp.log(jnp.maximum(inside, 1e-12))

"""Diffusion in the form of Karras et al. (2022): preconditioning, noise levels, and two samplers."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

Sampler = Literal["euler", "heun"]

DATA_STD = 0.5
LEAST_NOISE = 0.002
_MOST_TRAINING_NOISE = 20.0
_TRAINING_SPREAD = 1.2
_RHO = 7


class Preconditioning(NamedTuple):
    """A network F denoises as `skip * y + out * F(into * y, level)`, so its inputs and targets have unit variance."""

    into: Array
    skip: Array
    out: Array
    level: Array


def preconditioning(sigma: Array) -> Preconditioning:
    into = lax.rsqrt(sigma**2 + DATA_STD**2)
    return Preconditioning(into, (DATA_STD * into) ** 2, sigma * DATA_STD * into, jnp.log(sigma) / 4)


def training_levels(normal: Array, median: float) -> Array:
    """Turn standard normal draws into log-normal noise levels."""
    return jnp.clip(median * jnp.exp(_TRAINING_SPREAD * normal), LEAST_NOISE, _MOST_TRAINING_NOISE)


def sampling_levels(steps: int, most: float) -> Float[np.ndarray, " steps+1"]:
    """Return the noise level before each step, falling from `most` ever more slowly, and then 0."""
    return np.append(np.linspace(most ** (1 / _RHO), LEAST_NOISE ** (1 / _RHO), steps) ** _RHO, 0).astype(np.float32)


def sample(denoise: Callable[[Array, Array], Array], noisy: Array, levels: np.ndarray, sampler: Sampler) -> Array:
    """Follow dy/dσ = (y - denoise(y, σ)) / σ through the levels. Heun corrects every step that does not end at 0."""

    def slope(y: Array, sigma: Array) -> Array:
        return (y - denoise(y, sigma)) / sigma

    def step(y: Array, span: tuple[Array, Array]) -> tuple[Array, None]:
        sigma, lower = span
        first = slope(y, sigma)
        euler = y + (lower - sigma) * first
        if sampler == "euler":
            return euler, None
        return lax.cond(lower > 0, lambda: y + (lower - sigma) * (first + slope(euler, lower)) / 2, lambda: euler), None

    return lax.scan(step, noisy, (jnp.asarray(levels[:-1]), jnp.asarray(levels[1:])))[0]

"""Shortcut forcing (Hafner et al., 2025): denoise each frame of a sequence from a level of its own, in a few steps.

The signal τ is 0 in pure noise and 1 in a clean latent. A denoiser predicts the clean latent, and is told how large
a step will be taken towards it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

Latents = Float[Array, "*batch tokens channels"]


class Level(NamedTuple):
    signal: Int[Array, "*batch"]
    """τ, counted in the finest steps. It is a multiple of the step, and never reaches 1."""
    halvings: Int[Array, "*batch"]
    """The step is d = 2^-halvings."""


Denoiser = Callable[[Latents, Level], Latents]


@dataclass(frozen=True)
class Shortcut:
    finest: int
    """How many of the smallest steps lead from noise to a latent. It is a power of 2."""

    @property
    def most_halvings(self) -> int:
        return self.finest.bit_length() - 1

    def draw(self, key: Array, coarse: Bool[Array, "*batch"]) -> Level:
        """Draw a step, which is the finest except where it may be `coarse`, and then a signal on its grid."""
        step, place = jax.random.uniform(key, (2, *coarse.shape))
        halvings = jnp.where(coarse, (step * (self.most_halvings + 1)).astype(jnp.int32), self.most_halvings)
        return Level((place * (1 << halvings)).astype(jnp.int32) * (self.finest >> halvings), halvings)

    def nearest(self, signal: float, shape: tuple[int, ...]) -> Level:
        """Return the level that training visits whose signal is nearest to this."""
        place = min(round(signal * self.finest), self.finest - 1)
        return Level(jnp.full(shape, place), jnp.full(shape, self.most_halvings))

    def noised(self, clean: Latents, noise: Latents, level: Level) -> Latents:
        return noise + self._signal(level) * (clean - noise)

    def target(self, denoise: Denoiser, clean: Latents, noisy: Latents, level: Level) -> Latents:
        """Return the clean latent at the finest step, and elsewhere the one that two half steps head for."""
        coarse = level.halvings < self.most_halvings
        half = level._replace(halvings=level.halvings + coarse)
        size = coarse * (self.finest >> half.halvings)
        end = self._walk(denoise, noisy, half, size, 2)
        heading = (end - noisy) * self.finest / jnp.maximum(2 * size, 1)[..., None, None]
        return lax.stop_gradient(jnp.where(coarse[..., None, None], noisy + (1 - self._signal(level)) * heading, clean))

    def loss(self, predicted: Latents, target: Latents, level: Level) -> Float[Array, "*batch"]:
        """The ramp favours the levels at which there is most to learn."""
        return ((0.9 * self._signal(level) + 0.1) * (predicted - target) ** 2).mean((-2, -1))

    def sample(self, denoise: Denoiser, noise: Latents, steps: int) -> Latents:
        """`steps` is a power of 2, and no more than the finest."""
        start = jnp.zeros(noise.shape[:-2], jnp.int32)
        return self._walk(
            denoise, noise, Level(start, start + steps.bit_length() - 1), start + self.finest // steps, steps
        )

    def _walk(self, denoise: Denoiser, noisy: Latents, level: Level, size: Int[Array, "*batch"], steps: int) -> Latents:
        def once(index: Array, noisy: Latents) -> Latents:
            here = level._replace(signal=level.signal + index * size)
            return noisy + (size / (self.finest - here.signal))[..., None, None] * (denoise(noisy, here) - noisy)

        return lax.fori_loop(0, steps, once, noisy)

    def _signal(self, level: Level) -> Float[Array, "*batch 1 1"]:
        return level.signal[..., None, None] / self.finest

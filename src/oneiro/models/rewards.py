"""Rewards as three classes: down, nothing and up."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

CLASSES = 3


class RewardCode(eqx.Module):
    """With `clip`, a reward's class is its sign.

    Without, a class stands for the largest reward seen, and a smaller reward is shared between that class and
    nothing, so that the mean is the reward itself. Where all rewards are -1, 0 or 1 the two are the same.
    """

    largest: Float[Array, ""]
    """It gets no gradient."""
    clip: bool = eqx.field(static=True)

    @classmethod
    def empty(cls, *, clip: bool) -> Self:
        return cls(jnp.zeros((), jnp.float32), clip)

    @property
    def unit(self) -> Float[Array, ""]:
        return lax.stop_gradient(jnp.where(self.largest > 0, self.largest, 1))

    def having_seen(self, reward: Array) -> Self:
        return self if self.clip else type(self)(jnp.maximum(self.largest, jnp.abs(reward).max()), self.clip)

    def cross_entropy(self, logits: Float[Array, "*batch 3"], reward: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        share = jnp.sign(reward) if self.clip else jnp.clip(reward / self.unit, -1, 1)
        target = jnp.stack([jax.nn.relu(-share), 1 - jnp.abs(share), jax.nn.relu(share)], -1)
        return -(target * jax.nn.log_softmax(logits)).sum(-1)

    def mean(self, logits: Float[Array, "*batch 3"]) -> Float[Array, "*batch"]:
        chances = jax.nn.softmax(logits)
        return self.unit * (chances[..., 2] - chances[..., 0])

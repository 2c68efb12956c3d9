"""The distribution of a world model's stochastic state."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


class OneHot(NamedTuple):
    """Independent categorical variables whose samples are one-hot.

    Classes come before variables, so that sums over a few classes run along whole vectors.
    """

    probs: Float[Array, "*batch classes variables"]

    @classmethod
    def mixed(cls, logits: Float[Array, "*batch classes variables"], uniform_share: float) -> Self:
        """Mix in some of the uniform distribution, which keeps every divergence finite."""
        return cls((1 - uniform_share) * jax.nn.softmax(logits, -2) + uniform_share / logits.shape[-2])

    def sample(self, uniform: Float[Array, "*batch variables"]) -> Float[Array, "*batch classes variables"]:
        """Invert the cumulative distribution. The gradient passes straight through to the probabilities."""
        probs = lax.stop_gradient(self.probs)
        chosen = (jnp.cumsum(probs[..., :-1, :], -2) <= uniform[..., None, :]).sum(-2, keepdims=True)
        return (chosen == jnp.arange(probs.shape[-2])[:, None]) + (self.probs - probs)

    def divergence(self, other: Self) -> Float[Array, "*batch"]:
        """Return KL(self ‖ other), summed over the variables."""
        return (self.probs * (jnp.log(self.probs) - jnp.log(other.probs))).sum((-2, -1))

    def entropy(self) -> Float[Array, "*batch"]:
        return -(self.probs * jnp.log(self.probs)).sum((-2, -1))

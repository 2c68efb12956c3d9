"""How far the features of different inputs are from being all the same."""

import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Float

_MOST_ROWS = 128


def spread(features: Float[Array, "batch features"]) -> Float[Array, ""]:
    """Return a feature's standard deviation over the batch, on average."""
    return features.std(0).mean()


def effective_rank(features: Float[Array, "batch features"]) -> Float[Array, ""]:
    """Return in how many directions the first 128 rows differ: e to the entropy of their singular values' shares.

    That is the measure of Roy and Vetterli (2007), after taking away the mean. Equal rows give 1.
    """
    centred = features[:_MOST_ROWS] - features[:_MOST_ROWS].mean(0)
    squares = jnp.linalg.eigvalsh(jnp.matmul(centred, centred.T, precision="highest"))
    values = jnp.sqrt(jnp.maximum(squares, 0))
    return jnp.exp(entr(values / jnp.maximum(values.sum(), 1e-20)).sum())

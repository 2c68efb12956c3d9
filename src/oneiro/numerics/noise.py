"""Draw a policy's or a model's noise for many rows at once."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oneiro.core.interfaces import PyTree


def draw(noise: Callable[[Array], PyTree], key: Array, shape: tuple[int, ...]) -> PyTree:
    """Return independent draws of `noise`, with `shape` as every leaf's leading axes."""
    drawn = jax.vmap(noise)(jax.random.split(key, math.prod(shape)))
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), drawn)


def drawn_class(logits: Float[Array, "*batch classes"], uniform: Float[Array, "*batch"]) -> Int[Array, "*batch"]:
    """Invert the cumulative distribution, which takes one random number where Gumbel noise takes one a class."""
    cumulative = jnp.cumsum(jnp.exp(logits - logits.max(-1, keepdims=True)), -1)
    return (cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(-1)

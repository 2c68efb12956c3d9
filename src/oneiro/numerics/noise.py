"""Draw a policy's or a model's noise for many rows at once."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oneiro.core.interfaces import PyTree

BLOCK = 32


def draw(noise: Callable[[Array], PyTree], key: Array, shape: tuple[int, ...]) -> PyTree:
    """Return independent draws of `noise`, with `shape` as every leaf's leading axes."""
    drawn = jax.vmap(noise)(jax.random.split(key, math.prod(shape)))
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), drawn)


def drawn_class(logits: Float[Array, "*batch classes"], uniform: Float[Array, "*batch"]) -> Int[Array, "*batch"]:
    """Invert the cumulative distribution, which takes one random number where Gumbel noise takes one a class.

    Running sums are slow on a CPU, so this finds a block of classes first, and then the class within it.
    """
    *batch, classes = logits.shape
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    blocks = jnp.pad(weights, [(0, 0)] * len(batch) + [(0, -classes % BLOCK)]).reshape(*batch, -1, BLOCK)
    block, rest = _located(blocks.sum(-1), uniform)
    within, _ = _located(jnp.take_along_axis(blocks, block[..., None, None], -2)[..., 0, :], rest)
    return block * BLOCK + within


def _located(weights: Array, share: Array) -> tuple[Array, Array]:
    """Return the weight in which `share` of their total falls, and the share of that weight which lies before it."""
    ends = jnp.cumsum(weights, -1)
    starts, point = ends - weights, share[..., None] * ends[..., -1:]
    # Rounding can put the point outside the total, so only weights above zero may be chosen.
    possible, places = weights > 0, jnp.arange(weights.shape[-1])
    index = jnp.where(possible & (starts <= point), places, possible.argmax(-1, keepdims=True)).max(-1, keepdims=True)
    rest = jnp.take_along_axis(point - starts, index, -1) / jnp.take_along_axis(weights, index, -1)
    return index[..., 0], rest[..., 0]

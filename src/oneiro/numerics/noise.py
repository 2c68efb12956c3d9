"""Draw a policy's or a model's noise for many rows at once."""

import math
from collections.abc import Callable

import jax
from jaxtyping import Array

from oneiro.core.interfaces import PyTree


def draw(noise: Callable[[Array], PyTree], key: Array, shape: tuple[int, ...]) -> PyTree:
    """Return independent draws of `noise`, with `shape` as every leaf's leading axes."""
    drawn = jax.vmap(noise)(jax.random.split(key, math.prod(shape)))
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), drawn)

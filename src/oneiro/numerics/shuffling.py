"""Random orders."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int


def shuffles(key: Array, count: int, size: int) -> Int[Array, "count size"]:
    """Return `count` random orders of range(size).

    Each index rides in the low bits of a random word, because XLA's CPU sort of one array is ten times
    quicker than `jax.random.permutation`. Ties in the high bits keep their order, which leaves any
    slice that is long beside size² / 2³² a uniformly random subset for all practical purposes.
    """
    index_bits = jnp.uint32(2 ** (size - 1).bit_length() - 1)
    words = (jax.random.bits(key, (count, size), jnp.uint32) & ~index_bits) | jnp.arange(size, dtype=jnp.uint32)
    return (jnp.sort(words, stable=False) & index_bits).astype(jnp.int32)

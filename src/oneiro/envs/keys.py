"""Random keys for what happens within an episode."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

RESET, DYNAMICS, POLICY = 0, 1 << 30, 2 << 30


def episode_key(stream: int, seed: Int[Array, ""], step: Int[Array, ""] | int = 0) -> Array:
    """Return the key of one stream at one step of the episode with this seed.

    It depends on nothing else, so neither the lane, the device nor a resume can change an episode.
    Threefry's outputs are unrelated for any two keys, so the two numbers need no hashing first.
    """
    words = jnp.stack([jnp.uint32(stream) + jnp.uint32(step), jnp.uint32(seed)])
    return jax.random.wrap_key_data(words, impl="threefry2x32")

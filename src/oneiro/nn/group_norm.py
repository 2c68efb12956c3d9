"""Group normalisation (Wu and He, 2018) of `Planes`, or of images whose channels come last."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

ByChannel = Float[Array, "#batch channels"]


def group_norm(
    x: Array, groups: int, scale: ByChannel, shift: ByChannel, epsilon: float = 1e-5, *, channels_last: bool = False
) -> Array:
    """Standardise each image's groups of channels in float32, then scale and shift every channel."""
    exact = x.astype(jnp.float32)

    def mean_by_group(values: Array) -> ByChannel:
        means = values.mean((1, 2)) if channels_last else values.mean((1, 2)).T
        size = means.shape[1] // groups
        member = np.eye(groups, dtype=np.float32).repeat(size, 0)
        # XLA would fuse a `repeat` into the loop over pixels, whose division of the index then stops it vectorising.
        return jnp.dot(jnp.dot(means, member / size, precision="highest"), member.T, precision="highest")

    def at_every_pixel(values: ByChannel) -> Array:
        return (values if channels_last else values.T)[:, None, None]

    mean = mean_by_group(exact)
    gain = scale * lax.rsqrt(jnp.maximum(0, mean_by_group(exact * exact) - mean * mean) + epsilon)
    return (exact * at_every_pixel(gain) + at_every_pixel(shift - mean * gain)).astype(x.dtype)


class GroupNorm(eqx.Module):
    scale: Float[Array, " channels"]
    shift: Float[Array, " channels"]
    groups: int = eqx.field(static=True)
    epsilon: float = eqx.field(static=True)
    channels_last: bool = eqx.field(static=True)

    def __init__(self, channels: int, groups: int, epsilon: float = 1e-5, *, channels_last: bool = False) -> None:
        self.scale, self.shift = jnp.ones(channels), jnp.zeros(channels)
        self.groups, self.epsilon, self.channels_last = groups, epsilon, channels_last

    def __call__(self, x: Array) -> Array:
        scale, shift = self.scale[None], self.shift[None]
        return group_norm(x, self.groups, scale, shift, self.epsilon, channels_last=self.channels_last)

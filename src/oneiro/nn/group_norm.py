"""Group normalisation (Wu and He, 2018) of images whose channels come last."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from oneiro.nn.image_conv import Images

ByChannel = Float[Array, "#batch channels"]


def group_norm(x: Images, groups: int, scale: ByChannel, shift: ByChannel, epsilon: float = 1e-5) -> Images:
    """Standardise each image's groups of channels in float32, then scale and shift every channel."""
    exact, size = x.astype(jnp.float32), x.shape[-1] // groups
    member = np.eye(groups, dtype=np.float32).repeat(size, 0)

    def mean_by_group(values: Array) -> ByChannel:
        means = jnp.dot(values.mean((1, 2)), member / size, precision="highest")
        # XLA would fuse a `repeat` into the loop over pixels, whose division of the index then stops it vectorising.
        return jnp.dot(means, member.T, precision="highest")

    mean = mean_by_group(exact)
    gain = scale * lax.rsqrt(jnp.maximum(0, mean_by_group(exact * exact) - mean * mean) + epsilon)
    return (exact * gain[:, None, None] + (shift - mean * gain)[:, None, None]).astype(x.dtype)


class GroupNorm(eqx.Module):
    scale: Float[Array, " channels"]
    shift: Float[Array, " channels"]
    groups: int = eqx.field(static=True)
    epsilon: float = eqx.field(static=True)

    def __init__(self, channels: int, groups: int, epsilon: float = 1e-5) -> None:
        self.scale, self.shift = jnp.ones(channels), jnp.zeros(channels)
        self.groups, self.epsilon = groups, epsilon

    def __call__(self, x: Images) -> Images:
        return group_norm(x, self.groups, self.scale[None], self.shift[None], self.epsilon)

"""Group normalisation of convolutions' planes (Wu and He, 2018)."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from oneiro.nn.conv import Planes


def group_norm(x: Planes, groups: int, scale: Array, shift: Array, epsilon: float = 1e-5) -> Planes:
    """Standardise each image's groups of channels in float32, then apply a (channels, batch or 1) scale and shift."""
    channels, _, _, batch = x.shape
    exact = x.astype(jnp.float32)

    def mean_by_group(values: Planes) -> Float[Array, "channels batch"]:
        return values.reshape(groups, -1, batch).mean(1).repeat(channels // groups, 0)

    centred = exact - mean_by_group(exact)[:, None, None]
    gain = scale * lax.rsqrt(mean_by_group(centred * centred) + epsilon)
    return (centred * gain[:, None, None] + shift[:, None, None]).astype(x.dtype)


class GroupNorm(eqx.Module):
    scale: Float[Array, " channels"]
    shift: Float[Array, " channels"]
    groups: int = eqx.field(static=True)
    epsilon: float = eqx.field(static=True)

    def __init__(self, channels: int, groups: int, epsilon: float = 1e-5) -> None:
        self.scale, self.shift, self.groups, self.epsilon = jnp.ones(channels), jnp.zeros(channels), groups, epsilon

    def __call__(self, x: Planes) -> Planes:
        return group_norm(x, self.groups, self.scale[:, None], self.shift[:, None], self.epsilon)

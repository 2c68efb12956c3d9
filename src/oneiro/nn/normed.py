"""Layer normalisation, and the layers of a linear map, RMS normalisation and SiLU that DreamerV3 is built from."""

import itertools
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from oneiro.nn.dense import Linear, fan_in_normal

_EPSILON = 1e-4


def layer_norm(x: Array, epsilon: float = 1e-5) -> Array:
    """Standardise the last axis, in float32."""
    exact = x.astype(jnp.float32)
    centred = exact - exact.mean(-1, keepdims=True)
    return (centred * lax.rsqrt((centred * centred).mean(-1, keepdims=True) + epsilon)).astype(x.dtype)


class LayerNorm(eqx.Module):
    scale: Float[Array, " width"]
    shift: Float[Array, " width"]

    def __init__(self, width: int) -> None:
        self.scale, self.shift = jnp.ones(width), jnp.zeros(width)

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        return layer_norm(x) * self.scale.astype(x.dtype) + self.shift.astype(x.dtype)


def norm_silu(x: Array, scale: Array, axes: tuple[int, ...] = (-1,)) -> Array:
    """Normalise by the root mean square, in float32, then scale and apply SiLU."""
    exact = x.astype(jnp.float32)
    normalised = exact * lax.rsqrt((exact * exact).mean(axes, keepdims=True) + _EPSILON) * scale
    return jax.nn.silu(normalised).astype(x.dtype)


class Layer(eqx.Module):
    linear: Linear
    scale: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, *, key: Array) -> None:
        self.linear = Linear(inputs, outputs, gain=1, initialiser=fan_in_normal, key=key)
        self.scale = jnp.ones(outputs)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return norm_silu(self.linear(x), self.scale)


class Stack(eqx.Module):
    """`Layer`s in a row."""

    layers: tuple[Layer, ...]

    def __init__(self, inputs: int, widths: Sequence[int], *, key: Array) -> None:
        pairs = itertools.pairwise([inputs, *widths])
        self.layers = tuple(Layer(*pair, key=jax.random.fold_in(key, i)) for i, pair in enumerate(pairs))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for layer in self.layers:
            x = layer(x)
        return x


class Head(eqx.Module):
    """A `Stack`, then a linear output in float32 whose first weights are scaled by `gain`."""

    hidden: Stack
    output: Linear

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, *, gain: float = 1, key: Array) -> None:
        hidden_key, output_key = jax.random.split(key)
        self.hidden = Stack(inputs, hidden, key=hidden_key)
        self.output = Linear([inputs, *hidden][-1], outputs, gain=gain, initialiser=fan_in_normal, key=output_key)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return self.output(self.hidden(x)).astype(jnp.float32)

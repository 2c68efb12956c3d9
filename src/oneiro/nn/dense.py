"""Fully connected layers."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Activation = Literal["tanh", "relu", "silu", "elu"]
HIDDEN_GAIN = math.sqrt(2)


Initialiser = Callable[[float], jax.nn.initializers.Initializer]
"""From a gain to one of JAX's initialisers."""


def fan_in_normal(gain: float) -> jax.nn.initializers.Initializer:
    """A normal cut at two deviations, whose variance is then `gain`² over the size of all axes but the last."""
    return jax.nn.initializers.variance_scaling(gain**2, "fan_in", "truncated_normal")


def xavier_uniform(gain: float) -> jax.nn.initializers.Initializer:
    return jax.nn.initializers.variance_scaling(gain**2, "fan_avg", "uniform")


def small_normal(gain: float) -> jax.nn.initializers.Initializer:
    """GPT's: a normal whose deviation is 0.02 × `gain`, whatever the layer's size."""
    return jax.nn.initializers.normal(0.02 * gain)


class Linear(eqx.Module):
    """An affine map whose first weights are scaled by `gain`."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        gain: float = HIDDEN_GAIN,
        initialiser: Initialiser = jax.nn.initializers.orthogonal,
        key: Array,
    ) -> None:
        shape = (inputs, outputs)
        self.weight = initialiser(gain)(key, shape) if gain else jnp.zeros(shape)
        self.bias = jnp.zeros(outputs)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        if x.ndim > 2:  # On a CPU, the weight's gradient over several batch axes takes a slow path.
            return self(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], len(self.bias))
        inputs, outputs = self.weight.shape
        narrows = x.ndim == 2 and 16 <= outputs <= min(128, inputs // 4) and jax.default_backend() == "cpu"
        return (_narrowing if narrows else jnp.matmul)(x, self.weight.astype(x.dtype)) + self.bias.astype(x.dtype)


@jax.custom_jvp
def _narrowing(x: Float[Array, "batch inputs"], weight: Float[Array, "inputs outputs"]) -> Array:
    """A product whose weight's gradient is made transposed, which on a CPU halves its time if there are few outputs."""
    return x @ weight


_narrowing.defjvps(
    lambda tangent, _, x, weight: tangent @ weight,
    lambda tangent, _, x, weight: x @ jax.lax.optimization_barrier(tangent.T).T,  # Or XLA undoes the transposition.
)


def linear_maps(shapes: list[tuple[int, int]], initialiser: Initialiser, key: Array) -> list[Linear]:
    keys = jax.random.split(key, len(shapes))
    return [Linear(*shape, gain=1, initialiser=initialiser, key=k) for shape, k in zip(shapes, keys, strict=True)]


class MLP(eqx.Module):
    """Hidden layers, then a linear output in float32."""

    hidden: tuple[Linear, ...]
    output: Linear
    activation: Activation = eqx.field(static=True)

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: Activation,
        output_gain: float,
        key: Array,
    ) -> None:
        widths = [inputs, *hidden]
        keys = jax.random.split(key, len(widths))
        self.hidden = tuple(Linear(*pair, key=keys[i]) for i, pair in enumerate(itertools.pairwise(widths)))
        self.output = Linear(widths[-1], outputs, gain=output_gain, key=keys[-1])
        self.activation = activation

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for layer in self.hidden:
            x = getattr(jax.nn, self.activation)(layer(x))
        return self.output(x.astype(jnp.float32))

"""The inflated Inception (Carreira and Zisserman, 2017) that defines FVD, in the names of pytorch-i3d."""

import jax.numpy as jnp
from jax import lax
from jax.nn import relu
from jaxtyping import Array, Float

from oneiro.nn.pretrained.layers import Weights, batch_norm, resized

FEWEST_FRAMES = 9
"""Time is halved three times, and two moments must be left."""


def clip_features(weights: Weights, clips: Float[Array, "batch time height width 3"]) -> Float[Array, "batch 400"]:
    """Return the logits, averaged over time."""
    x = _pool(_unit(weights, "Conv3d_1a_7x7", 2 * resized(clips, 224) - 1, 2), (1, 3, 3), (1, 2, 2))
    x = _unit(weights, "Conv3d_2c_3x3", _unit(weights, "Conv3d_2b_1x1", x))
    for stage, size, stride, letters in (
        (3, (1, 3, 3), (1, 2, 2), "bc"),
        (4, (3, 3, 3), (2, 2, 2), "bcdef"),
        (5, (2, 2, 2), (2, 2, 2), "bc"),
    ):
        x = _pool(x, size, stride)
        for letter in letters:
            x = _mix(weights, f"Mixed_{stage}{letter}", x)
    moments = x.mean((2, 3))
    pairs = (moments[:, 1:] + moments[:, :-1]) / 2
    return pairs.mean(1) @ weights["logits.conv3d.weight"][0, 0, 0] + weights["logits.conv3d.bias"]


def _mix(weights: Weights, name: str, x: Array) -> Array:
    wide = [_unit(weights, f"{name}.b{index}b", _unit(weights, f"{name}.b{index}a", x)) for index in (1, 2)]
    pooled = _unit(weights, f"{name}.b3b", _pool(x, (3, 3, 3), (1, 1, 1)))
    return jnp.concatenate([_unit(weights, f"{name}.b0", x), *wide, pooled], -1)


def _unit(weights: Weights, name: str, x: Array, stride: int = 1) -> Array:
    layout = ("NTHWC", "THWIO", "NTHWC")
    x = lax.conv_general_dilated(x, weights[f"{name}.conv3d.weight"], (stride,) * 3, "SAME", dimension_numbers=layout)
    return relu(batch_norm(weights, f"{name}.bn", x, axis=-1))


def _pool(x: Array, size: tuple[int, ...], stride: tuple[int, ...]) -> Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, *size, 1), (1, *stride, 1), "SAME")

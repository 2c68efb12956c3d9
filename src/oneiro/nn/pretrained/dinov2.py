"""DINOv2 (Oquab et al., 2023), in the names of the transformers library."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneiro.nn.pretrained.layers import Pictures, Weights, resized, standardised

SIZES = {384: "small", 768: "base", 1024: "large"}
_SIDE, _HEAD_WIDTH = 224, 64


def features(weights: Weights, pictures: Pictures) -> Float[Array, "batch features"]:
    """Return the class token after the final normalisation."""
    x = _tokens(weights, standardised(resized(pictures, _SIDE)))
    for index in range(sum(name.endswith(".norm1.weight") for name in weights)):
        name = f"encoder.layer.{index}"
        attended = _attention(weights, f"{name}.attention", _norm(weights, f"{name}.norm1", x))
        x += weights[f"{name}.layer_scale1.lambda1"] * attended
        hidden = jax.nn.gelu(_linear(weights, f"{name}.mlp.fc1", _norm(weights, f"{name}.norm2", x)), approximate=False)
        x += weights[f"{name}.layer_scale2.lambda1"] * _linear(weights, f"{name}.mlp.fc2", hidden)
    return _norm(weights, "layernorm", x[:, 0])


def _tokens(weights: Weights, pictures: Pictures) -> Float[Array, "batch tokens width"]:
    kernel, bias = (weights[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias"))
    patch, width, side = len(kernel), len(bias), _SIDE // len(kernel)
    patches = jnp.einsum("biyjxc,yxcw->bijw", pictures.reshape(-1, side, patch, side, patch, 3), kernel) + bias
    stored = weights["embeddings.position_embeddings"][0]
    shrink = _bicubic(stored_side := math.isqrt(len(stored) - 1), side)
    patches += jnp.einsum("iy,jx,yxw->ijw", shrink, shrink, stored[1:].reshape(stored_side, stored_side, width))
    first = jnp.broadcast_to(weights["embeddings.cls_token"] + stored[0], (len(pictures), 1, width))
    return jnp.concatenate([first, patches.reshape(len(pictures), -1, width)], 1)


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Return PyTorch's interpolation as a matrix. Its cubic has the slope -0.75 at 1, where JAX's has -0.5."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    shares = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    return np.einsum("nt,nto->no", shares, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)


def _attention(weights: Weights, name: str, x: Array) -> Array:
    parts = (_linear(weights, f"{name}.attention.{part}", x) for part in ("query", "key", "value"))
    mixed = jax.nn.dot_product_attention(*(part.reshape(*x.shape[:2], -1, _HEAD_WIDTH) for part in parts))
    return _linear(weights, f"{name}.output.dense", mixed.reshape(x.shape))


def _linear(weights: Weights, name: str, x: Array) -> Array:
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def _norm(weights: Weights, name: str, x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt(x.var(-1, keepdims=True) + 1e-6) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

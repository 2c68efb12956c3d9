"""PyTorch's layers at inference, over weights that keep PyTorch's names."""

import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneiro.nn.conv import Planes, convolve_as_product, convolve_natively

Weights = Mapping[str, Array]
"""Kernels have been turned so that their last two axes are inputs and outputs."""
Pictures = Float[Array, "batch height width 3"]
"""From 0 to 1."""


def standardised(pictures: Pictures) -> Pictures:
    """Apply ImageNet's channel means and deviations. LPIPS's constants are the same, written for [-1, 1]."""
    means, deviations = jnp.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], pictures.dtype)
    return (pictures - means) / deviations


def resized(x: Float[Array, "*batch height width channels"], side: int) -> Array:
    """Interpolate bilinearly and without smoothing, as the standard measures do."""
    return jax.image.resize(x, (*x.shape[:-3], side, side, x.shape[-1]), "bilinear", antialias=False)


def conv(weights: Weights, name: str, x: Planes, stride: int = 1, margin: int | None = None) -> Planes:
    """Convolve, by default with margins of half the kernel."""
    kernel = jnp.asarray(weights[f"{name}.weight"], x.dtype)
    rows, columns = (size // 2 if margin is None else margin for size in kernel.shape[:2])
    as_product = jax.default_backend() == "cpu" and kernel.shape[0] == kernel.shape[1]
    x = jnp.pad(x, ((0, 0), (rows, rows), (columns, columns), (0, 0)))
    x = (convolve_as_product if as_product else convolve_natively)(x, kernel, stride)
    return x + weights[f"{name}.bias"].astype(x.dtype)[:, None, None, None] if f"{name}.bias" in weights else x


def batch_norm(weights: Weights, name: str, x: Array, epsilon: float = 1e-5, axis: int = 0) -> Array:
    gain, bias, mean, variance = (weights[f"{name}.{x}"] for x in ("weight", "bias", "running_mean", "running_var"))
    gain, shape = gain / jnp.sqrt(variance + epsilon), np.where(np.arange(x.ndim) == axis % x.ndim, -1, 1)
    return x * gain.astype(x.dtype).reshape(shape) + (bias - mean * gain).astype(x.dtype).reshape(shape)


def max_pool(x: Planes, size: int, stride: int, margin: int = 0) -> Planes:
    return functools.reduce(jnp.maximum, _shifts(x, size, stride, margin, -jnp.inf))


def average_pool(x: Planes) -> Planes:
    """Average over 3 × 3 pixels, of which those outside the picture do not count."""
    return sum(_shifts(x, 3, 1, 1, 0)) / sum(_shifts(jnp.ones_like(x[:1, :, :, :1]), 3, 1, 1, 0))  # type: ignore[return-value]


def _shifts(x: Planes, size: int, stride: int, margin: int, fill: float) -> list[Planes]:
    x = jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)), constant_values=fill)
    height, width = (side - size + 1 for side in x.shape[1:3])
    return [x[:, i : i + height : stride, j : j + width : stride] for i in range(size) for j in range(size)]

"""How alike two pictures are, and two sets of features."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

SSIM_WINDOW = 11
_BELL = np.exp(-0.5 * ((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / 1.5) ** 2)


@jax.jit
def ssim(
    x: Shaped[Array, "*batch height width channels"], y: Shaped[Array, "*batch height width channels"]
) -> Float[Array, "*batch"]:
    """Return the structural similarity (Wang et al., 2004) of pictures whose values run from 0 to 255.

    The window is an 11 × 11 Gaussian of deviation 1.5, and never hangs over an edge.
    """
    # Around 0, squares lose less to rounding, and variances stay as they are.
    x, y = (z.astype(jnp.float32) / 255 - 0.5 for z in jnp.broadcast_arrays(x, y))
    mean_x, mean_y, squares, products = _blurred(jnp.stack([x, y, x * x + y * y, x * y]))
    variances, covariance = jnp.maximum(squares - mean_x**2 - mean_y**2, 0), products - mean_x * mean_y
    mean_x, mean_y = mean_x + 0.5, mean_y + 0.5
    brightness = (2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)
    return (brightness * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean((-3, -2, -1))


def _blurred(x: Array) -> Array:
    for axis in (-3, -2):
        length = x.shape[axis] - SSIM_WINDOW + 1
        shifts = (jax.lax.slice_in_dim(x, start, start + length, axis=axis) for start in range(SSIM_WINDOW))
        # Without the barrier, XLA may work the first pass out again for every tap of the second.
        x = jax.lax.optimization_barrier(sum(float(w) * z for w, z in zip(_BELL / _BELL.sum(), shifts, strict=True)))
    return x


def frechet_distance(x: Float[np.ndarray, "samples features"], y: Float[np.ndarray, "others features"]) -> float:
    """Return the squared Fréchet distance between Gaussians that are fitted to two or more samples each."""
    means = [z.mean(0, np.float64) for z in (x, y)]
    # Each covariance is RᵀR, and then tr √(C₁C₂) is the sum of R₁R₂ᵀ's singular values, even if they are singular.
    first, second = (np.linalg.qr((z - m) / np.sqrt(len(z) - 1)).R for z, m in zip((x, y), means, strict=True))
    shared = np.linalg.svd(first @ second.T, compute_uv=False).sum()
    return max(0.0, float(((means[0] - means[1]) ** 2).sum() + (first**2).sum() + (second**2).sum() - 2 * shared))

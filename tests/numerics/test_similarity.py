"""SSIM and the Fréchet distance, against arithmetic and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage

from oneiro.numerics.similarity import frechet_distance, ssim


def test_ssim_is_that_of_a_gaussian_window_without_padding():
    random = np.random.default_rng(0)
    x = random.integers(256, size=(3, 14, 17, 3)).astype("f4")
    y = (x + random.normal(0, 40, x.shape)).clip(0, 255).astype("f4")
    x[1], y[1], y[2] = 0.5 * 255, 0.6 * 255, x[2]

    def mean(z):
        return scipy.ndimage.gaussian_filter(z, 1.5, radius=5, axes=(0, 1))[5:-5, 5:-5]

    a, b = np.float64(x[0]) / 255, np.float64(y[0]) / 255
    covariance, variances = mean(a * b) - mean(a) * mean(b), mean(a**2) - mean(a) ** 2 + mean(b**2) - mean(b) ** 2
    brightness = (2 * mean(a) * mean(b) + 1e-4) / (mean(a) ** 2 + mean(b) ** 2 + 1e-4)
    expected = (brightness * (2 * covariance + 9e-4) / (variances + 9e-4)).mean()
    assert ssim(x, y) == pytest.approx([expected, 0.98361, 1], abs=2e-5)


def test_the_frechet_distance_takes_a_matrix_root():
    random = np.random.default_rng(0)
    x, y = (random.normal(size=(count, 6)) @ random.normal(size=(6, 6)) + count / 50 for count in (50, 80))
    first, second = np.cov(x.T), np.cov(y.T)
    root = scipy.linalg.sqrtm(first @ second).real
    assert frechet_distance(x, y) == pytest.approx(
        ((x.mean(0) - y.mean(0)) ** 2).sum() + np.trace(first + second - 2 * root)
    )


@pytest.mark.parametrize("samples", [5, 200])
def test_doubling_and_moving_a_set_adds_its_variance_and_the_squared_shift_even_with_few_samples(samples):
    x = np.random.default_rng(0).normal(size=(samples, 20))
    x -= x.mean(0)
    assert frechet_distance(x, x) == pytest.approx(0, abs=1e-9)
    assert frechet_distance(x, 2 * x + 3) == pytest.approx(20 * 9 + x.var(0, ddof=1).sum())

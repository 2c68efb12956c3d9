import jax
import numpy as np
import pytest

from oneiro.nn.conv import convolve_as_product, convolve_natively


@pytest.mark.parametrize(
    ("height", "width", "size", "stride"), [(84, 84, 8, 4), (21, 17, 4, 2), (9, 12, 3, 1), (7, 8, 3, 2), (5, 5, 1, 2)]
)
def test_the_matrix_product_equals_xlas_convolution_forward_and_backward(height, width, size, stride):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(2, height, width, 3)), rng.normal(size=(size, size, 3, 5)) / size

    def both_ways(convolve):
        output, pull_back = jax.vjp(lambda x, weight: convolve(x, weight, stride), x, weight)
        return output, *pull_back(jax.numpy.sin(output))

    found, expected = (jax.jit(both_ways, static_argnums=0)(f) for f in (convolve_as_product, convolve_natively))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)

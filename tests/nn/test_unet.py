"""The U-Net's parts, against XLA's own convolution and NumPy."""

import jax
import numpy as np
import pytest

from oneiro.nn import image_conv
from oneiro.nn.group_norm import group_norm
from oneiro.nn.image_conv import convolve, fold, unfold
from oneiro.nn.unet import UNet
from oneiro.nn.weights import drawn_at_once

RANDOM, KEY = np.random.default_rng(0), jax.random.key(0)


def made_up(build):
    shapes = jax.eval_shape(lambda: drawn_at_once(build, KEY))
    return jax.tree.map(lambda x: 0.2 * RANDOM.normal(size=x.shape).astype(np.float32), shapes)


@pytest.mark.parametrize(
    ("size", "stride", "way"), [(1, 1, ""), (3, 1, ""), (3, 2, ""), (3, 2, "gpu"), (3, 1, "tiles")]
)
def test_a_convolution_and_its_gradients_equal_xlas(size, stride, way, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu" if way == "gpu" else "cpu")
    monkeypatch.setattr(image_conv, "_suits_tiles", lambda *_: way == "tiles")
    layer, images = made_up(lambda w: w.conv(3, 5, size, stride)), RANDOM.normal(size=(2, 8, 12, 3))

    def xla(layer, images):
        margins, layout = [(size // 2, size // 2)] * 2, ("NHWC", "HWIO", "NHWC")
        return layer.bias + jax.lax.conv_general_dilated(
            images, layer.weight, (stride, stride), margins, dimension_numbers=layout
        )

    def both_ways(function):
        output, pull_back = jax.vjp(function, layer, images)
        return output, pull_back(output)

    found, expected = jax.jit(lambda: (both_ways(convolve), both_ways(xla)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), found, expected)


def test_folding_gathers_each_square_and_unfolding_undoes_it():
    images = RANDOM.normal(size=(2, 4, 6, 3))
    np.testing.assert_array_equal(fold(images, 2)[1, 1, 2], images[1, 2:, 4:].ravel())
    np.testing.assert_array_equal(unfold(fold(images, 2), 2), images)


def test_group_norm_standardises_each_group_of_each_image():
    images, (scale, shift) = 3 + RANDOM.normal(size=(2, 3, 5, 6)), RANDOM.normal(size=(2, 2, 6))
    groups = images.reshape(2, 15, 2, 3)
    standard = (groups - groups.mean((1, 3), keepdims=True)) / groups.std((1, 3), keepdims=True)
    found = jax.jit(lambda x: group_norm(x, 2, scale, shift))(images)
    expected = standard.reshape(images.shape) * scale[:, None, None] + shift[:, None, None]
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_weights_drawn_at_once_are_independent_and_scaled_by_their_inputs():
    def build(weights):
        return [weights.conv(16, 32, gain=gain).weight.ravel() for gain in (1, 2, 0)]

    one, two, none = jax.jit(lambda: drawn_at_once(build, KEY))()
    np.testing.assert_allclose([np.std(one), np.std(two)], [1 / 12, 2 / 12], rtol=0.05)
    assert abs(np.corrcoef(one, two)[0, 1]) < 0.05
    assert not np.any(none)


def test_levels_of_different_widths_join_up():
    network = made_up(lambda weights: UNet((8, 16, 24), 2, 1, 4, weights=weights))
    assert jax.eval_shape(network, np.zeros((2, 8, 12, 8)), np.zeros((2, 4))).shape == (2, 8, 12, 8)

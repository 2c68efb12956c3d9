from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.nn import conv
from oneiro.nn.conv import Conv, in_chunks, side_by_side, swap_layout

RANDOM = np.random.default_rng(0)


def xla(layer, images, padding):
    layout = ("NHWC", "HWIO", "NHWC")
    strides = (layer.stride, layer.stride)
    return jax.lax.conv_general_dilated(images, layer.weight, strides, padding, dimension_numbers=layout) + layer.bias


def pooled(layer, images):
    full = xla(layer, images, "SAME")
    return jnp.max(jnp.stack([full[:, i::2, j::2] for i in (0, 1) for j in (0, 1)]), 0)


def upsampled(layer, images):
    return xla(layer, images.repeat(2, 1).repeat(2, 2), "SAME")


def assert_same_both_ways(ours, theirs, shape, size, **options):
    layer = jax.eval_shape(lambda: Conv(3, 5, size, key=jax.random.key(0), **options))
    layer = jax.tree.map(lambda x: RANDOM.normal(size=x.shape) / size, layer)
    images = RANDOM.normal(size=(*shape, 3))

    def both_ways(function):
        output, pull_back = jax.vjp(function, layer, images)
        return output, pull_back(jnp.sin(output))

    found, expected = jax.jit(lambda: (both_ways(ours), both_ways(theirs)))()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), found, expected)


def on_images(method):
    return lambda layer, images: swap_layout(method(layer, swap_layout(images)))


@pytest.fixture(params=["as on a CPU", "as on an accelerator"])
def lowering(request, monkeypatch):
    monkeypatch.setattr(conv, "_on_cpu", lambda: request.param == "as on a CPU")


@pytest.mark.parametrize(
    ("height", "width", "size", "stride"), [(84, 84, 8, 4), (21, 17, 4, 2), (9, 12, 3, 1), (7, 8, 3, 2), (5, 5, 1, 2)]
)
def test_a_convolution_equals_xlas_forward_and_backward(height, width, size, stride):
    expected = lambda layer, images: xla(layer, images, "VALID")  # noqa: E731
    assert_same_both_ways(on_images(Conv.__call__), expected, (2, height, width), size, stride=stride)


@pytest.mark.parametrize("size", [3, 5, 7])
@pytest.mark.parametrize(("method", "plain"), [(Conv.then_pool, pooled), (Conv.after_upsampling, upsampled)])
def test_the_folded_layers_equal_their_plain_forms(method, plain, size, lowering):
    assert_same_both_ways(on_images(method), plain, (2, 6, 8), size, padded=True)


def test_chunks_change_neither_outputs_nor_gradients():
    def chunked(layer, images):
        return in_chunks(partial(on_images(Conv.then_pool), layer), images, pixels=conv._PIXELS_IN_CACHE // 4)

    assert_same_both_ways(chunked, pooled, (6, 4, 4), 5, padded=True)


@pytest.mark.parametrize("count", [256, 258, 257])
def test_a_large_batch_taken_side_by_side_keeps_its_order(count):
    images, sizes = jnp.broadcast_to(jnp.arange(count)[:, None, None, None], (count, 64, 64, 1)), []

    def corner(piece):
        sizes.append(len(piece))
        return piece[:, 0, 0]

    assert side_by_side(corner, images)[:, 0].tolist() == list(range(count))
    assert len(sizes) == {256: 4, 258: 2, 257: 1}[count]

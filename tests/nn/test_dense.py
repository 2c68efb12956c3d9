import jax
import numpy as np
import pytest

from oneiro.nn.dense import Linear
from oneiro.numerics.transcription import transcribe


@pytest.mark.parametrize("inputs", [8, 64], ids=["widening", "narrowing"])
def test_the_gradients_of_a_linear_map_are_those_of_its_product(inputs):
    random, layer = np.random.default_rng(0), Linear(inputs, 16, key=jax.random.key(0))
    x, outer = random.normal(size=(3, 5, inputs)), random.normal(size=(3, 5, 16))
    of_layer, of_x = jax.jit(jax.grad(lambda layer, x: (layer(x) * outer).sum(), (0, 1)))(layer, x)
    np.testing.assert_allclose(of_layer.weight, np.einsum("abi,abo->io", x, outer), atol=1e-4)
    np.testing.assert_allclose(of_layer.bias, outer.sum((0, 1)), atol=1e-4)
    np.testing.assert_allclose(of_x, outer @ np.asarray(layer.weight).T, atol=1e-4)
    np.testing.assert_allclose(jax.jacfwd(layer)(x[0, :1])[0, :, 0].T, layer.weight, atol=1e-5)


def test_a_narrowing_map_still_acts_in_numpy():
    layer, x = Linear(64, 16, key=jax.random.key(0)), np.ones((2, 64), np.float32)
    bind = transcribe(lambda _, inputs: [layer(*inputs)], [], [jax.ShapeDtypeStruct(x.shape, x.dtype)])
    np.testing.assert_allclose(bind([])([x])[0], x @ np.asarray(layer.weight), atol=1e-5)

import jax
import numpy as np

from oneiro.nn.quantiser import Quantiser
from tests.nn.test_normed import call, normal, with_random_weights

QUANTISER, X = with_random_weights(lambda key: Quantiser(9, 4, key=key)), normal(3, 5, 4)


def test_each_vector_becomes_the_nearest_code():
    distances = ((X[..., None, :] - QUANTISER.codebook) ** 2).mean(-1)
    found = call(QUANTISER, X)
    np.testing.assert_array_equal(found.tokens, distances.argmin(-1))
    np.testing.assert_array_equal(found.vectors, QUANTISER.codebook[distances.argmin(-1)])
    np.testing.assert_allclose([found.codebook_loss, found.commitment_loss], [distances.min(-1)] * 2, rtol=1e-5)


def test_only_the_codebook_loss_moves_the_codes_and_it_moves_nothing_else():
    def gradients(name):
        return jax.jit(jax.grad(lambda both: getattr(both[0](both[1]), name).sum()))((QUANTISER, X))

    codes, inputs = gradients("vectors")
    assert not codes.codebook.any()
    np.testing.assert_array_equal(inputs, 1)
    codes, inputs = gradients("commitment_loss")
    assert not codes.codebook.any()
    np.testing.assert_allclose(inputs, (X - call(QUANTISER, X).vectors) / 2, atol=1e-6)
    codes, inputs = gradients("codebook_loss")
    assert codes.codebook.any()
    assert not inputs.any()

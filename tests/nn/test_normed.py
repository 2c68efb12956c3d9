import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.nn.block_gru import BlockGRU
from oneiro.nn.normed import Head, norm_silu
from tests.algorithms import dreamer_oracle as oracle

call = jax.jit(lambda network, *inputs: network(*inputs))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def with_random_weights(build):
    rng, shapes = np.random.default_rng(0), jax.eval_shape(lambda key: build(key=key), jax.random.key(0))
    return jax.tree.map(lambda x: rng.normal(size=x.shape).astype(np.float32), shapes)


@pytest.mark.parametrize("size", [0, 0.01, 1, 1000])
def test_the_last_axis_is_divided_by_its_root_mean_square_without_centring(size):
    x, scale = size * (1 + normal(2, 3, 5)), normal(5)
    np.testing.assert_allclose(jax.jit(norm_silu)(x, scale), oracle.norm_silu(x.astype(float), scale), rtol=1e-5)


def test_float16_whose_squares_would_overflow_is_normalised_in_float32():
    x, scale = (1000 * normal(3, 5)).astype(np.float16), normal(5)
    found = jax.jit(norm_silu)(x, scale)
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, oracle.norm_silu(x.astype(float), scale), rtol=2e-3)


def test_a_head_is_normalised_layers_and_then_a_plain_linear_map():
    head, x = with_random_weights(lambda key: Head(5, [7, 6], 3, key=key)), normal(2, 4, 5)
    np.testing.assert_allclose(call(head, x), oracle.head(head, x.astype(float)), atol=1e-5)


def test_a_head_works_in_its_inputs_precision_and_answers_in_float32():
    head, x = with_random_weights(lambda key: Head(5, [7], 3, key=key)), jax.ShapeDtypeStruct((4, 5), jnp.bfloat16)
    assert jax.eval_shape(call, head.hidden, x).dtype == jnp.bfloat16
    assert jax.eval_shape(call, head, x).dtype == jnp.float32


def test_a_block_gru_normalises_over_all_blocks_and_splits_its_gates_inside_each():
    gru, state, x = with_random_weights(lambda key: BlockGRU(5, 12, 4, key=key)), normal(2, 12), normal(2, 5)
    np.testing.assert_allclose(call(gru, state, x), oracle.block_gru(gru, state.astype(float), x), atol=1e-5)

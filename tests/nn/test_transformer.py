import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro import OneiroError
from oneiro.nn.attention import Attention, attend, softmax
from oneiro.nn.transformer import Dropout, ModulatedBlock, Transformer
from tests.nn.test_normed import call, normal, with_random_weights

causally = jax.jit(lambda network, x: network(x, causal=True))
extend = jax.jit(Transformer.extend)


def linear(layer, x):
    return x @ layer.weight + layer.bias


def standardised(x, epsilon):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def attention(layer, x, visible):
    """One sequence, head by head."""
    parts = (np.split(part, layer.heads, -1) for part in np.split(linear(layer.projection, x), 3, -1))
    heads = []
    for queries, keys, values in zip(*parts, strict=True):
        weights = np.exp(queries @ keys.T / np.sqrt(keys.shape[1])) * visible
        heads.append(weights / weights.sum(1, keepdims=True) @ values)
    return linear(layer.output, np.concatenate(heads, 1))


def forward(layer, x):
    x = linear(layer.hidden, x)
    return linear(layer.output, x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2)


@pytest.fixture(scope="module")
def transformer():
    return jax.tree.map(lambda x: x / 2, with_random_weights(lambda key: Transformer(8, 2, 2, key=key)))


def test_a_causal_transformer_is_its_equations(transformer):
    def norm(layer, x):
        return standardised(x, 1e-5) * layer.scale + layer.shift

    inputs = normal(2, 7, 8)
    x = inputs[1].astype(float)
    for block in transformer.blocks:
        x = x + attention(block.attention, norm(block.attention_norm, x), np.tri(7))
        x = x + forward(block.forward, norm(block.forward_norm, x))
    np.testing.assert_allclose(causally(transformer, inputs)[1], norm(transformer.norm, x), atol=1e-5)


def test_a_later_token_changes_no_earlier_output(transformer):
    x = normal(2, 7, 8)
    changed = x.copy()
    changed[:, 4] = normal(2, 8)
    moved = np.abs(causally(transformer, x) - causally(transformer, changed)).max((0, 2))
    assert (moved > 0).tolist() == [False] * 4 + [True] * 3


def test_a_cache_gives_what_one_pass_gives_and_lanes_start_afresh_apart(transformer):
    x, cache, found = normal(2, 7, 8), transformer.empty(2, 9, jnp.float32), []
    for piece in np.split(x, [3, 4, 5, 6], 1):
        output, cache = extend(transformer, piece, cache)
        found.append(output)
    expected = causally(transformer, x)
    np.testing.assert_allclose(np.concatenate(found, 1), expected, atol=1e-5)
    again, _ = extend(transformer, np.stack([x[0, :3], x[1, 2:5]]), cache._replace(filled=np.int32([0, 2])))
    np.testing.assert_allclose(again, np.stack([expected[0, :3], expected[1, 2:5]]), atol=1e-5)


def test_a_mask_hides_keys_in_each_sequence_whatever_the_batch_axes():
    layer, x = with_random_weights(lambda key: Attention(6, 3, key=key)), normal(2, 3, 5, 6) / 3
    mask = (normal(3, 5, 5) > 0) | np.eye(5, dtype=bool)
    np.testing.assert_allclose(call(layer, x, mask)[1, 2], attention(layer, x[1, 2].astype(float), mask[2]), atol=1e-4)


def test_a_long_causal_sequence_that_is_taken_in_pieces_keeps_its_mask():
    layer, x = with_random_weights(lambda key: Attention(4, 2, key=key)), normal(1, 200, 4) / 3
    mask = (normal(200, 200) > 0) | np.eye(200, dtype=bool)
    found = jax.jit(lambda layer, x: layer(x, mask, causal=True))(layer, x)
    np.testing.assert_allclose(found[0], attention(layer, x[0].astype(float), mask * np.tri(200)), atol=1e-4)


@pytest.mark.parametrize(("heads", "fix"), [(5, "to 4 or 6, or the width to 50"), (50, "to 48, or the width to 50")])
def test_heads_that_do_not_fit_are_refused_with_the_nearest_that_do(heads, fix):
    with pytest.raises(OneiroError, match=fix):
        Attention(48, heads, key=jax.random.key(0))


def test_dropout_keeps_the_mean_and_follows_each_sequence_through_a_cut_of_the_batch():
    keys = np.arange(8, dtype=np.uint32).reshape(4, 2)
    drop = jax.jit(lambda keys, place: Dropout(0.25, keys).at(place)(jnp.ones((len(keys), 2000))))
    whole = np.asarray(drop(keys, 0))
    assert (whole == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert whole.mean() == pytest.approx(1, abs=0.03)
    np.testing.assert_array_equal(drop(keys[::-1], 0), whole[::-1])
    assert (drop(keys, 1) != whole).any()


def test_a_modulated_block_starts_as_the_identity_and_is_its_equations():
    x, condition = normal(2, 5, 8), normal(2, 8)
    block = jax.tree.map(lambda x: x / 4, with_random_weights(lambda key: ModulatedBlock(8, 2, key=key)))
    np.testing.assert_array_equal(
        jax.jit(lambda key: ModulatedBlock(8, 2, key=key)(x, condition))(jax.random.key(0)), x
    )
    controls = np.split(linear(block.modulation, condition[1] / (1 + np.exp(-condition[1]))), 6)
    y = x[1].astype(float)
    y = y + controls[2] * attention(block.attention, standardised(y, 1e-6) * (1 + controls[1]) + controls[0], 1)
    y = y + controls[5] * forward(block.forward, standardised(y, 1e-6) * (1 + controls[4]) + controls[3])
    np.testing.assert_allclose(call(block, x, condition)[1], y, atol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="the fused kernel needs a GPU, and JAX_PLATFORMS=cuda")
@pytest.mark.parametrize("length", [16, 51, 340])
@pytest.mark.parametrize("causal", [False, True])
def test_fused_attention_and_its_gradient_equal_the_plain_form(causal, length):
    def energy(inputs):
        return (attend(*inputs, causal=causal).astype(jnp.float32) ** 2).sum()

    exact, measure = normal(3, 2, 4, length, 16), jax.jit(jax.value_and_grad(energy))
    half = exact.astype(jnp.bfloat16)
    assert "cudnn" in measure.lower(half).as_text()
    for found, expected in zip(measure(half), measure(exact), strict=True):
        np.testing.assert_allclose(found.astype(np.float32), expected, atol=0.03 * np.abs(expected).max())


@pytest.mark.parametrize("length", [5, 37, 530])
def test_softmax_finds_a_huge_score_in_any_place_and_has_the_usual_slope(length):
    np.testing.assert_array_equal(jax.jit(softmax)(1000 * np.eye(length, dtype=np.float32)), np.eye(length))
    scores, tangent = np.random.default_rng(0).normal(size=(2, length)).astype(np.float32)
    weights = np.exp(scores) / np.exp(scores).sum()
    slope = jax.jit(jax.grad(lambda x: softmax(x) @ tangent))(scores)
    np.testing.assert_allclose(slope, (np.diag(weights) - np.outer(weights, weights)) @ tangent, atol=1e-6)

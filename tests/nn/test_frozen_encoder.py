import equinox as eqx
import jax
import numpy as np
import pytest

from oneiro.core.spec import Field
from oneiro.nn.frozen_encoder import EncoderSource, FrozenEncoder
from oneiro.nn.vision_transformer import VisionSizes


def test_each_frame_of_a_stack_is_encoded_alone_and_only_the_layers_on_top_get_a_gradient():
    random, source = np.random.default_rng(0), EncoderSource("run", 0, VisionSizes((4, 6, 3), 2, 1, 8, 1))
    field = Field("obs", "image", (4, 6, 6))
    shapes = eqx.filter_eval_shape(FrozenEncoder, source, field, 2, "float32", key=jax.random.key(0))
    encoder = jax.tree.map(lambda x: random.normal(0, 0.3, x.shape).astype("f4"), shapes)
    stacks = random.random((2, 4, 6, 6), np.float32)

    @jax.jit
    def work(encoder):
        frames = [encoder.frozen(255 * stacks[..., start : start + 3]) for start in (0, 3)]
        return encoder(stacks), frames, jax.grad(lambda encoder: encoder(stacks).sum())(encoder)

    features, frames, gradient = jax.device_get(work(encoder))
    grid = np.maximum(0, np.concatenate(frames, -1) @ encoder.of_patch.weight + encoder.of_patch.bias)
    assert features == pytest.approx(
        np.maximum(0, grid.reshape(2, -1) @ encoder.dense.weight + encoder.dense.bias), abs=1e-4
    )
    assert not any(x.any() for x in jax.tree.leaves(gradient.frozen))
    assert gradient.of_patch.weight.any()

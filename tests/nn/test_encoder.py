import jax
import jax.numpy as jnp
import pytest

from oneiro.core.spec import Field
from oneiro.nn.encoder import Encoder, ImageEncoder


def test_discrete_fields_are_one_hot_beside_the_continuous_ones():
    fields = (Field("a", "discrete", (2,), (2, 3)), Field("b", "continuous", (1, 2)), Field("c", "discrete", (), (2,)))
    encoder = Encoder(fields, "float32", key=jax.random.key(0))
    features = encoder({"a": jnp.array([[1, 2]]), "b": jnp.array([[[0.5, -4]]]), "c": jnp.array([0])})
    assert features.tolist() == [[0, 1, 0, 0, 1, 0.5, -4, 1, 0]]
    assert encoder.width == 9


def test_atari_frames_get_the_published_network():
    encoder = jax.eval_shape(lambda: ImageEncoder((84, 84, 4), key=jax.random.key(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(encoder)) == 8224 + 32_832 + 36_928 + 1_606_144


@pytest.mark.parametrize("shape", [(2, 3, 1), (8, 8, 3), (35, 200, 1), (36, 36, 3)])
def test_any_image_size_gives_the_stated_width(shape):
    encoder = jax.eval_shape(lambda: Encoder((Field("x", "image", shape),), "bfloat16", key=jax.random.key(0)))
    features = jax.eval_shape(Encoder.__call__, encoder, {"x": jnp.zeros((5, *shape), jnp.uint8)})
    assert (features.shape, features.dtype) == ((5, encoder.width), jnp.bfloat16)

import jax
import jax.numpy as jnp
import pytest

from oneiro import OneiroError
from oneiro.numerics.trees import fill_tree, name_leaves


def test_a_tree_with_a_key_survives_naming_and_filling():
    tree = {"layers": [jnp.arange(3.0), jnp.int32(4)], "key": jax.random.key(5)}
    arrays = name_leaves(tree)
    assert sorted(arrays) == ["key", "layers.0", "layers.1"]
    filled = fill_tree(jax.eval_shape(lambda: tree), arrays)
    assert jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), tree, filled))


def test_an_array_of_another_shape_is_named():
    with pytest.raises(OneiroError, match="at weight"):
        fill_tree({"weight": jnp.zeros(2)}, name_leaves({"weight": jnp.zeros(3)}))

import jax
import numpy as np
import pytest

from oneiro.algorithms.dreamer_v3 import DreamerV3
from oneiro.checks import check_world_model
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Setup
from oneiro.core.spec import Field, Spec

SPEC = Spec(
    (
        Field("camera/left", "image", (20, 12, 3)),
        Field("camera/right", "image", (8, 18, 1)),
        Field("joints", "continuous", (2, 3)),
        Field("tools", "discrete", (2,), (2, 5)),
    ),
    (Field("grip", "discrete", (), (3,)), Field("move", "continuous", (2,))),
)


def model_shapes(precision="float32", **settings):
    algorithm = DreamerV3(units=8, recurrent_units=16, variables=16, depth=2, **settings)
    return jax.eval_shape(lambda: algorithm.init(Setup(SPEC, 1, precision), jax.random.key(0)).model)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_model_of_unequal_images_and_mixed_vectors_conforms(precision):
    random = np.random.default_rng(0)
    shapes = model_shapes(precision, normalise_observations=False)
    check_world_model(jax.tree.map(lambda x: random.normal(size=x.shape).astype(x.dtype), shapes))


def test_inputs_are_chosen_by_key():
    assert [field.key for field in model_shapes(inputs=("camera/*", "tools")).spec.obs] == [
        "camera/left",
        "camera/right",
        "tools",
    ]
    assert len(model_shapes(inputs=("joints",)).encoders) == 1
    with pytest.raises(OneiroError, match=r"algo\.inputs names joint, which is not observed\ndid you mean joints"):
        model_shapes(inputs=("joint",))


def test_predictions_come_back_in_the_units_of_what_was_seen():
    model = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), model_shapes(inputs=("joints",)))
    seen = np.random.default_rng(0).normal(100, 3, (50, 2, 3))
    decoded = model.having_seen({"joints": seen}, np.ones(len(seen))).decode(model.initial(1))
    np.testing.assert_allclose(decoded["joints"][0], seen.mean(0), rtol=1e-5)  # Zero weights predict the mean.

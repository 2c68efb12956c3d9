import jax
import numpy as np
import pytest

from oneiro.numerics.crops import random_crops


def test_crops_have_the_areas_and_shapes_that_are_asked_for_and_lie_anywhere():
    # Each pixel holds its own row and column, as shares of the sides.
    ramps = np.stack(np.meshgrid(np.arange(16) / 16, np.arange(24) / 24, indexing="ij"), -1).astype("f4")
    crop = jax.jit(random_crops, static_argnums=1)
    crops = np.asarray(crop(np.tile(ramps, (500, 1, 1, 1)), (0.3, 0.6), jax.random.key(0)))
    height, width = ((crops[:, 9, 9] - crops[:, 8, 8]) * [16, 24]).T
    assert [(height * width).min(), (height * width).max()] == pytest.approx([0.3, 0.6], abs=0.01)
    assert [(height / width).min(), (height / width).max()] == pytest.approx([3 / 4, 4 / 3], abs=0.01)
    assert crops.min((0, 1, 2)) == pytest.approx([0, 0], abs=0.01)
    assert crops.max((0, 1, 2)) == pytest.approx(ramps[-1, -1], abs=0.01)

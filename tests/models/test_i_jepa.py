"""I-JEPA's masks, and what its networks may and may not see."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro import OneiroError
from oneiro.models.i_jepa.masks import Masking, Masks, Patches, block_sides
from oneiro.models.i_jepa.predictor import Predictor
from oneiro.nn.vision_transformer import VisionSizes, VisionTransformer

PAPER = {"target_blocks": 4, "target_area": (0.15, 0.2), "target_aspect": (0.75, 1.5), "context_area": (0.85, 1.0)}


def drawn(grid, count, **changes):
    """Return how often each patch is in the context, and in each target."""
    masking = Masking(grid=grid, **PAPER | {"context_limits": (0.04, 1.0)} | changes)
    masks = jax.device_get(jax.jit(masking.draw, static_argnums=1)(jax.random.key(0), count))
    counts = ((places[..., None] == np.arange(np.prod(grid))) & filled[..., None] for places, filled in masks)
    return [each.sum(-2).reshape(*each.shape[:-2], *grid) for each in counts]


@pytest.mark.parametrize(
    ("grid", "area", "aspect", "sides"),
    [((16, 16), 0.2, 1.5, [9, 6]), ((14, 14), 0.15, 0.75, [5, 6]), ((4, 16), 0.25, 1, [2, 8]), ((4, 4), 1, 4, [4, 2])],
)
def test_a_block_has_the_sides_of_its_area_and_aspect(grid, area, aspect, sides):
    assert np.unique(block_sides(grid, (area, area), (aspect, aspect)), axis=0).tolist() == [sides]


def test_targets_are_rectangles_anywhere_and_the_context_is_a_block_without_them():
    context, targets = drawn((12, 16), 300)
    rows, columns = targets.any(-1), targets.any(-2)
    assert np.array_equal(targets, rows[..., None] & columns[..., None, :])
    for line in (rows, columns):
        assert (np.diff(1 * line, prepend=0) == 1).sum(-1).max() == 1
    assert targets.mean() == pytest.approx(0.175, abs=0.01)
    assert targets.any((0, 1)).all()
    assert not (context & targets.any(1)).any()
    # The smallest context block is 11 × 15, so only the rim can be outside it.
    assert (context + targets.any(1) == 1)[:, 1:-1, 1:-1].all()


def test_a_context_keeps_within_its_limits_even_where_many_layouts_do_not():
    context, targets = drawn((6, 6), 2000, context_limits=(0.3, 0.4), target_blocks=5, context_area=(1, 1))
    assert set(context.sum((1, 2))) == {11, 12, 13, 14}
    assert not (context & targets.any(1)).any()
    assert context[:, :3].sum() / context.sum() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target_area": (0.9, 1.0)}, "asks for at least 3"),
        ({"target_blocks": 64, "context_limits": (0.2, 0.3)}, "64 target blocks can leave about"),
        ({"context_area": (0.1, 0.15)}, "can leave about 0.0"),
        ({"context_limits": (0.9, 1.0)}, "asks for at least 58"),
        ({"grid": (2, 2)}, "less than one patch"),
    ],
)
def test_masks_that_cannot_be_met_are_refused(changes, message):
    with pytest.raises(OneiroError, match=message):
        Masking(**PAPER | {"grid": (8, 8), "context_limits": (0.04, 0.3)} | changes)


def test_a_prediction_depends_on_its_context_and_its_places_alone():
    random, sizes = np.random.default_rng(0), VisionSizes((4, 8, 1), 2, 1, 8, 2)
    first = {
        "initialiser": lambda _: lambda _, shape: random.normal(0, 0.3, shape).astype("f4"),
        "key": jax.random.key(0),
    }
    encoder, predictor = VisionTransformer("image", sizes, "float32", **first), Predictor(sizes, 8, 2, **first)
    pictures = random.integers(256, size=(1, 4, 8, 1), dtype=np.uint8).repeat(6, 0)
    context, targets = np.tile([0, 1, 7], (6, 1)), np.tile([[2, 3, 6], [4, 5, 5]], (6, 1, 1))
    pictures[1, 2:] = pictures[1, :, 4:] = 0  # All but the context, which is patches 0 and 1.
    context[2, 2], targets[2, 0, 2] = 3, 4  # Slots that are not filled.
    targets[3, 1] = 6, 7, 7  # The other block.
    pictures[4, :2, :2] = 0
    targets[5, 0, 0] = 7
    masks = Masks(
        *(Patches(places, np.broadcast_to([True, True, False], places.shape)) for places in (context, targets))
    )
    predicted = jax.jit(lambda: predictor(encoder.part(jnp.asarray(pictures), *masks.context), masks))()
    change = np.abs(np.asarray(predicted)[:, 0, :2] - np.asarray(predicted)[0, 0, :2]).max((1, 2))
    assert change[1:4].max() < 1e-5
    assert change[4:].min() > 1e-2

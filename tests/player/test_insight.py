import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.core.spec import Field
from oneiro.core.step import Step
from oneiro.nn.trunks import PatchEncoder, PoolingEncoder
from oneiro.nn.weights import Weights
from oneiro.player.history import Thought
from oneiro.player.insight import Plane, feature_sheets, saliency

FIELDS = (Field("image", "image", (16, 16, 1)), Field("state", "continuous", (3,)))


class Squints(eqx.Module):
    """Looks at one pixel and at the second number."""

    def __call__(self, carry, step, noise):
        logit = step.obs["image"][:, 5, 12, 0] / 255 + step.obs["state"][:, 1]
        return carry, {}, {"probabilities/action": jax.nn.softmax(jnp.stack([logit, 0 * logit], -1))}


@pytest.mark.parametrize(
    ("how", "pixels"), [("gradient", [[5, 12]]), ("occlusion", [[4, 12], [4, 13], [5, 12], [5, 13]])]
)
def test_saliency_finds_what_the_agent_looks_at(how, pixels):
    obs = {"image": np.random.default_rng(0).integers(0, 256, (1, 16, 16, 1), np.uint8), "state": np.ones((1, 3), "f")}
    weights = saliency(Squints(), Thought(None, None, None, {}, {}), Step(obs, {}, *[np.zeros(1)] * 4, {}), FIELDS, how)
    assert np.argwhere(weights["image"][..., 0]).tolist() == pixels
    assert np.flatnonzero(weights["state"]).tolist() == [1]


def test_the_plane_keeps_the_distances_of_flat_states_and_does_not_turn():
    random, plane = np.random.default_rng(0), Plane()
    flat = random.normal(size=(50, 2))
    states = [{"a": row[:10], "b": row[10:]} for row in flat @ np.linalg.qr(random.normal(size=(30, 2)))[0].T]
    points = plane(states)
    assert np.linalg.norm(points - points[0], axis=1) == pytest.approx(np.linalg.norm(flat - flat[0], axis=1), abs=1e-4)
    later = plane(states[:40])
    assert later - later[0] == pytest.approx(points[:40] - points[0], abs=1e-4)
    assert plane(states[:1]).tolist() == [[0, 0]]


def test_the_trunks_of_pixel_agents_show_their_feature_maps():
    weights = Weights(jax.random.key(0))
    trunks = [PatchEncoder(FIELDS[0], "float32", weights), PoolingEncoder(FIELDS[0], [4], "float32", weights)]
    sheets = feature_sheets(trunks, {"image": np.zeros((1, 16, 16, 1), np.uint8)})
    # 16 and 4 tiles of 8 × 8, up to eight in a row, with lines between them.
    assert [sheet.shape for sheet in sheets] == [(17, 71, 3), (8, 35, 3)]

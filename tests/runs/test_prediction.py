"""Prediction quality, for models whose errors follow from arithmetic."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro import Episode
from oneiro.core.spec import ModelSpec
from oneiro.data.settings import DataSettings
from oneiro.envs.settings import EnvSettings
from oneiro.runs.data_intake import take_in
from oneiro.runs.prediction import prediction_quality
from tests.data.toys import write


class Brightness(eqx.Module):
    """The picture is one level, and each action moves it 10 down or up. `bias` is added at every step."""

    spec: ModelSpec = eqx.field(static=True)
    bias: float

    def initial(self, batch):
        return jnp.zeros(batch)

    def noise(self, key):
        return jnp.zeros(())

    def observe(self, state, step, noise):
        return step.obs["level"][:, 0]

    def step(self, state, action, noise):
        return state + 20 * action["action"] - 10 + self.bias, action["action"] + self.bias, jnp.zeros_like(state)

    def decode(self, state):
        return {"level": state[:, None], "image": jnp.broadcast_to(state[:, None, None, None], (len(state), 8, 8, 3))}


def quality(bias, context=2, horizon=3):
    random, episodes = np.random.default_rng(0), []
    for _ in range(20):
        actions = random.integers(2, size=8)
        level = 120 + np.cumsum([0, *(20 * actions - 10)])
        image = np.broadcast_to(level[:, None, None, None], (9, 8, 8, 3)).astype(np.uint8)
        episodes.append(Episode({"image": image, "level": level[:, None] * 1.0}, actions, actions * 1.0))
    found = take_in(DataSettings(path=str(write("data", episodes))), EnvSettings(), None)
    model = Brightness(ModelSpec(found.codec.spec.obs, found.codec.spec.action), bias)
    spread = np.std([episode.observations["level"] for episode in episodes])
    return prediction_quality(model, found.recordings, context, horizon), spread


def test_a_known_drift_gives_its_psnr_and_error_at_each_horizon():
    report, spread = quality(2.0)
    drift = np.array([2, 4, 6])
    assert (report["windows"], report["horizon"]) == (20 * 5, [1, 2, 3])
    assert report["psnr"] == pytest.approx(20 * np.log10(255 / drift), abs=1e-3)
    assert report["error"] == pytest.approx(drift / spread, rel=1e-3)
    assert report["reward_error"] == [2, 2, 2]
    # One step on, the last frame is always 10 levels off.
    assert report["baseline_error"][0] == pytest.approx(10 / spread, rel=1e-3)
    assert report["baseline_psnr"][0] >= 20 * np.log10(255 / 10) - 1e-3


def test_a_true_model_predicts_well_and_is_spoilt_by_other_actions():
    report, _ = quality(0.0)
    assert report["psnr"] == pytest.approx([58.92] * 3, abs=0.01)
    assert report["predicts_well"] == [True] * 3
    assert min(report["shuffled_error"]) > 0.3


def test_a_drifting_model_does_not_predict_well():
    assert quality(15.0)[0]["predicts_well"] == [False] * 3


def test_short_episodes_shorten_the_context_and_the_horizon():
    report, _ = quality(0.0, context=30, horizon=30)
    assert (report["context"], report["horizon"]) == (4, [1, 2, 3, 4, 5])

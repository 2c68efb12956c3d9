"""Prediction quality, for models whose errors follow from arithmetic."""

import tempfile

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
    reach: float

    def initial(self, batch):
        return jnp.zeros(batch)

    def noise(self, key):
        return jnp.zeros(())

    def observe(self, state, step, noise):
        return step.obs["level"][:, 0]

    def step(self, state, action, noise):
        moved = state + self.reach * (action["action"] - 0.5) + self.bias
        return moved, action["action"] + self.bias, jnp.zeros_like(state)

    def decode(self, state):
        image = jnp.broadcast_to(state[:, None, None, None], (len(state), *self.spec.obs[0].shape))
        return {"level": state[:, None], "image": image}


def quality(bias, context=2, horizon=3, *, side=8, reach=20, chance=0.5, still=False, signs=False):
    random, episodes = np.random.default_rng(0), []
    for _ in range(20):
        actions = (random.random(8) < chance).astype(int)
        level = 120 + np.cumsum([0, *(20 * actions - 10)]) * (not still)
        image = np.broadcast_to(level[:, None, None, None], (9, side, side, 3)).astype(np.uint8)
        episodes.append(Episode({"image": image, "level": level[:, None] * 1.0}, actions, actions * (1.0 + 6 * signs)))
    found = take_in(DataSettings(path=str(write(tempfile.mkdtemp(dir=".") + "/data", episodes))), EnvSettings(), None)
    model = Brightness(
        ModelSpec(found.codec.spec.obs, found.codec.spec.action, reward_signs=signs),
        bias,
        0.0 if still else float(reach),
    )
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


def test_a_model_of_the_signs_of_rewards_is_compared_with_their_signs():
    report, _ = quality(0.0, signs=True)
    assert (report["reward_error"], report["reward_accuracy"]) == ([0, 0, 0], [1, 1, 1])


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


def test_ssim_of_flat_frames_is_that_of_their_levels():
    report, _ = quality(10.0, side=12, still=True)
    real, guess = 120 / 255, (120 + np.array([10, 20, 30])) / 255
    assert report["ssim"] == pytest.approx((2 * real * guess + 1e-4) / (real**2 + guess**2 + 1e-4), abs=1e-4)
    assert report["baseline_ssim"] == pytest.approx([1] * 3, abs=1e-4)
    assert quality(0.0)[0]["ssim"] is None  # Its frames are smaller than the window.


@pytest.mark.parametrize(("reach", "expected"), [(20, 1), (0, 0.5), (-20, 0)])
def test_action_accuracy_tells_a_right_response_from_none_and_from_a_wrong_one(reach, expected):
    assert quality(0.0, reach=reach)[0]["action_accuracy"][0] == expected


def test_a_rare_reward_counts_as_much_as_a_common_one():
    """A bias of 0.4 still rounds to the right reward. With one of 0.6 the model always says 1, as a constant would."""
    assert quality(0.4, chance=0.2)[0]["reward_accuracy"] == [1] * 3
    report, _ = quality(0.6, chance=0.2)
    assert report["reward_accuracy"] == report["baseline_reward_accuracy"] == [0.5] * 3

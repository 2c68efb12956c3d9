"""`oneiro eval --data`, for a model that knows its world's rules or has one of them wrong."""

import jax
import numpy as np
import pytest

from oneiro.models.rollouts import rollout
from tests.models.toys import LIMIT, TRACK, Track
from tests.nn.networks import alexnet_weights, saved, tiny_resnet


@pytest.fixture
def known(oneiro, know):
    know()
    assert oneiro(f"record random --env {TRACK} --episodes 12 --out data").status == 0


def test_a_true_model_is_right_about_ends_at_every_horizon_and_one_that_misses_them_is_not(oneiro, known, monkeypatch):
    report = oneiro("eval known --data data --context 2 --horizon 3 --json").data
    assert (report["end_accuracy"], report["baseline_end_accuracy"]) == ([1] * 3, [0.5] * 3)
    assert report["reward_accuracy"] == [1] * 3
    assert "end accuracy, balanced" in oneiro("eval known --data data --context 2 --horizon 3").out

    monkeypatch.setattr("tests.models.toys.END", 100)
    monkeypatch.setattr("oneiro.runs.prediction.rollout", jax.jit(lambda *given: rollout.__wrapped__(*given)))
    assert oneiro("eval known --data data --context 2 --horizon 3 --json").data["end_accuracy"] == [0.5] * 3


def test_the_gap_is_what_the_dream_pays_too_much(oneiro, known, monkeypatch):
    """The agent goes one place a step, from 0, 1 or 2, for 9 steps. Reality here pays 100 less for each."""
    step = Track.step

    def stingy(env, action):
        obs, reward, *rest = step(env, action)
        return obs, reward - 100, *rest

    monkeypatch.setattr(Track, "step", stingy)
    found = oneiro("eval known --data data --context 2 --horizon 3 --agent known --episodes 8 --json").data["returns"]
    assert (found["episodes"], found["dream_length"], found["real_length"]) == (8, LIMIT, LIMIT)
    assert 45 <= found["dream"] <= 45 + 2 * LIMIT
    assert found["gap"] == pytest.approx(found["dream"] - found["real"])
    assert found["gap"] == pytest.approx(100 * LIMIT, abs=2 * LIMIT)  # Their starts differ by 2 at most.
    assert found["gap"] - 2 * LIMIT < found["gap_interval"][0] < found["gap"] < found["gap_interval"][1]


def test_another_network_than_the_standard_one_is_named_and_few_samples_are_owned_up_to(oneiro, known):
    line = f"eval known --data data --context 2 --horizon 3 --samples 6 --network {tiny_resnet()}"
    result = oneiro(f"{line} --json")
    report, (network,) = result.data, result.data["networks"]
    assert not {"lpips", "fid", "fvd"} & {word for name in report for word in name.split("_")}
    for name in ("perceptual_resnet10", "frechet_resnet10", "video_frechet_resnet10"):
        assert np.max(report[name]) < 1e-6 < np.min(report[f"baseline_{name}"])
    assert len(report["perceptual_resnet10"]) == len(report["frechet_resnet10"]) == 3
    assert network["measures"] == {
        "perceptual_resnet10": {"samples": 6},
        "frechet_resnet10": {"samples": 6, "features": 4, "too_few_samples": False},
        "video_frechet_resnet10": {"samples": 6, "features": 8, "too_few_samples": True},
    }
    assert "video_frechet_resnet10 rests on 6 samples" in result.err
    assert "too few samples: 6 for 8 features" in oneiro(line).out
    assert oneiro(f"{line} --samples 1 --json").data["frechet_resnet10"] is None


def test_bad_requests_are_refused(oneiro, known):
    for options, said in {
        "--network absent": "there are no weights at absent",
        f"--network {tiny_resnet()} --network resnet/model.safetensors": "would have one name",
        f"--context 2 --horizon 3 --network {saved('alex', alexnet_weights(lpips=True))}": "too small for alexnet",
        "--samples 0": "samples cannot be 0",
        "--agent absent": "absent",
        "--episodes 3": "is for playing",
    }.items():
        result = oneiro(f"eval known --data data {options}")
        assert (result.status, said in result.err) == (2, True), result.err
    assert "draws no samples" in oneiro("sample known").err

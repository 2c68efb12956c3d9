"""Videos whose frames tell their own numbers, and the comparison of a sample dataset with its expected.json."""

import json
from pathlib import Path

import av
import numpy as np
import pytest

from oneiro.data.dataset import open_dataset

SAMPLES = Path(__file__).parents[4] / "shared" / "datasets"


def numbered_frames(numbers, size=(32, 48)):
    """Frame n is a flat grey of 20 + 5n."""
    return np.stack([np.full((*size, 3), 20 + 5 * number, np.uint8) for number in numbers])


def numbers_of(frames):
    return np.rint((frames.mean((1, 2, 3)) - 20) / 5).astype(int).tolist()


def write_video(file, frames, codec="libx264", rate=10, options=None, muxing=None, rotation=0):
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w", options=muxing or {}) as container:
        stream = container.add_stream(codec, rate, options or {})
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return file


def assert_matches_expected(name, renamed=None, pixel_tolerance=2.0):
    """Return each episode with what is expected of it, for the checks that are one format's own."""
    if not (SAMPLES / name).is_dir():
        pytest.skip(f"the sample dataset {name} is not in ../shared/datasets")
    expected = json.loads((SAMPLES / name / "expected.json").read_text("utf-8"))
    dataset, renamed = open_dataset(SAMPLES / name), renamed or {}
    assert len(dataset) == expected["num_episodes"]
    assert dataset.about.fps == expected.get("fps", dataset.about.fps)
    pairs = list(zip(dataset, expected["episodes"], strict=True))
    for episode, facts in pairs:
        seen = {renamed.get(key, key): values for key, values in episode.observations.items()}
        assert {key: (list(x.shape), x.dtype.name) for key, x in seen.items()} == {
            key: ([facts["num_observations"], *facts.get("frame_shape", form["shape"])], form["dtype"])
            for key, form in expected["observation_keys"].items()
            if form["dtype"] != "string"
        }
        for key, total in facts["observation_sums"].items():
            assert seen[key].sum(dtype=float) == pytest.approx(total, abs=1e-3)
        for key, channels in facts["first_frame_channel_means"].items():
            assert seen[key][0].mean((0, 1)) == pytest.approx(channels, abs=pixel_tolerance)
            assert seen[key][-1].mean() == pytest.approx(facts["last_frame_mean"][key], abs=pixel_tolerance)
        assert episode.instruction == facts.get("language")
        _assert_outcomes(episode, facts, expected)
    return pairs


def _assert_outcomes(episode, facts, expected):
    steps = facts["num_actions"] - (expected["padding_row"]["action"] == "last")
    assert {key: (list(x.shape), x.dtype.name) for key, x in episode.flat_actions.items()} == {
        key: ([steps, *form["shape"]], form["dtype"]) for key, form in expected["action_keys"].items()
    }
    for key, actions in episode.flat_actions.items():
        first = facts["first_action"][key] if isinstance(episode.actions, dict) else facts["first_action"]
        assert actions[0] == pytest.approx(first, abs=1e-5)
    total = sum(actions.sum(dtype=float) for actions in episode.flat_actions.values())
    assert total == pytest.approx(facts["action_sum"] or 0, abs=1e-3)
    if facts["return"] is None:
        assert episode.rewards is None
    else:
        found = (episode.rewards.sum(), episode.rewards[0])
        assert found == pytest.approx((facts["return"], facts["first_reward"]), abs=1e-3)

import json
from pathlib import Path

import numpy as np
import pytest

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data import columns
from oneiro.data.dataset import open_dataset
from oneiro.data.formats import lerobot_writer, own
from oneiro.data.formats.lerobot_statistics import Statistics
from oneiro.data.reading import About
from tests.data.formats.footage_samples import numbered_frames, numbers_of

pytest.importorskip("pyarrow")


def convert(*episodes, fps=10, classes=()):
    writer = own.Writer(Path("source"), About("oneiro", fps, classes=classes))
    for episode in episodes:
        writer.append(episode)
    Path("out").mkdir()
    lerobot_writer.write(open_dataset("source"), Path("out"))
    return open_dataset("out")


def counting(start, steps, **details):
    rows = np.arange(start, start + steps + 1)
    observations = {"arm/top": numbered_frames(rows), "obs": np.stack([rows, -rows], 1).astype(np.float32)}
    return Episode(observations, rows[:-1], rows[:-1] / np.float32(2), **details)


@pytest.mark.parametrize("files_are_tiny", [False, True])
def test_all_but_the_final_observation_comes_back(monkeypatch, files_are_tiny):
    if files_are_tiny:
        for name, value in {"_EPISODES_A_FILE": 2, "_FILES_A_CHUNK": 1, "_VIDEO_SECONDS": 1}.items():
            monkeypatch.setattr(lerobot_writer, name, value)
        monkeypatch.setattr(columns, "_PIECE_BYTES", 20)
    episodes = [counting(0, 7, terminated=True, instruction="lève"), counting(7, 5, truncated=True), counting(12, 3)]
    with pytest.warns(match="final observation") as caught:
        dataset = convert(*episodes)
    assert len(caught) == 1
    assert [len(list(Path("out").rglob(kind))) for kind in ("*.mp4", "file*.parquet")] == (
        [2, 4] if files_are_tiny else [1, 2]
    )
    for old, new, summary in zip(episodes, dataset, dataset.summaries(), strict=True):
        assert numbers_of(new.observations["observation.images.arm.top"]) == old.actions.tolist()
        np.testing.assert_array_equal(new.observations["observation.state"], old.observations["obs"][:-1], strict=True)
        np.testing.assert_array_equal(new.actions, old.actions, strict=True)
        np.testing.assert_array_equal(new.rewards, old.rewards)
        assert (new.terminated, new.truncated, new.instruction) == (old.terminated, old.truncated, old.instruction)
        assert summary == pytest.approx((old.steps, old.rewards.sum()))
    statistics = json.loads(Path("out/meta/stats.json").read_text())
    assert statistics["observation.state"]["mean"] == pytest.approx([7, -7])
    assert statistics["action"]["std"] == pytest.approx([np.arange(15).std()])
    assert np.array(statistics["observation.images.arm.top"]["max"]) == pytest.approx(np.full((3, 1, 1), 90 / 255))


def test_awkward_shapes_and_keys_are_kept():
    grid = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    observations = {
        "../grey": numbered_frames([3, 9], (9, 11))[..., 0],
        "a/b": grid,
        "a.b": np.ones((2, 1), np.float16),
    }
    with pytest.warns(match="parts of the action were joined"):
        (episode,) = convert(Episode(observations, {"turn": np.array([1, 2]), "grip": np.full((2, 2), 0.5)}))
    assert episode.actions.tolist() == [[0.5, 0.5, 1], [0.5, 0.5, 2]]
    assert episode.observations["observation.images.grey"].shape == (2, 9, 11, 3)
    assert numbers_of(episode.observations["observation.images.grey"]) == [3, 9]
    assert episode.observations["observation.a.b"].tolist() == [[1], [1]]
    np.testing.assert_array_equal(episode.observations["observation.a.b_"], grid, strict=True)


def test_pictures_of_other_sizes_are_resized_and_classes_become_tasks():
    episodes = [Episode({"image": numbered_frames([n], (16, 16 + 8 * n))}, label=n) for n in range(2)]
    with pytest.warns(match=r"29\.97 frames a second became 30; .* resized to the first episode's 16 × 16"):
        dataset = convert(*episodes, fps=29.97, classes=("cat", "dog"))
    found = [(x.instruction, numbers_of(x.observations["observation.images.image"])) for x in dataset]
    assert found == [("cat", [0]), ("dog", [1])]


@pytest.mark.parametrize(("second", "cause"), [(np.zeros((2, 4)), "other episodes"), (np.full((2, 3), np.nan), "NaN")])
def test_an_episode_that_cannot_be_written_is_named(second, cause):
    with pytest.raises(OneiroError, match=f"episode-000001.*{cause}"):
        convert(Episode({"obs": np.zeros((2, 3))}), Episode({"obs": second}))


def test_statistics_of_many_pieces_equal_those_of_the_whole():
    values = 1e6 + np.sort(np.random.default_rng(0).normal(size=(400_000, 2)), 0)
    statistics = Statistics(is_camera=False)
    for piece in np.array_split(values, 37):
        statistics.add(piece)
    result = statistics.result()
    assert (result["count"], result["std"]) == ([400_000], pytest.approx(values.std(0)))
    assert result["q10"] == pytest.approx(np.quantile(values, 0.1, 0), abs=0.02)

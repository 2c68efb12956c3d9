"""The samples that each format's own writer made, against what its own reader found in them."""

import subprocess
import sys

import numpy as np
import pytest

from tests.data.formats.array_files import SAMPLES, sample

NAMES = [
    "minari_hdf5_cartpole",
    "minari_hdf5_dict_jpeg",
    "minari_hdf5_raw_pixels_052",
    "minari_hdf5_blackjack_tuple",
    "minari_arrow_cartpole",
    "minari_arrow_dict_jpeg",
    "d4rl_hopper",
    "d4rl_no_next_observations",
    "dreamerv2_onehot",
    "dreamerv3_torch_episodes",
    "dreamerv3_chunks",
    "simulusion_discrete",
    "simulusion_robot",
]


def padded(rows, where):
    filler = np.zeros_like(rows[:1])
    return np.concatenate({None: [rows], "first": [filler, rows], "last": [rows, filler]}[where])


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_matches_its_official_reader(name):
    dataset, expected = sample(name)
    trailing = expected.get("trailing_rows_without_end_flag", 0)
    assert len(dataset) == expected["num_episodes"] + bool(trailing)
    if trailing:
        assert (dataset[-1].terminated, dataset[-1].truncated) == (False, True)
        assert (dataset[-1].steps if name.startswith("d4rl") else dataset[-1].rows) == trailing
    close, pixels = {"abs": 1e-3}, {"abs": 2 if "jpeg" in name else 1e-3}
    for index, wanted in enumerate(expected["episodes"]):
        episode = dataset[index]
        seen = {"observations" if key == "obs" else key: x for key, x in episode.observations.items()}
        if wanted.get("final_observation_sum") is not None:
            assert seen["observations"][-1].sum() == pytest.approx(wanted["final_observation_sum"], **close)
            seen["observations"] = seen["observations"][:-1]
        forms = {key: {"shape": list(x.shape[1:]), "dtype": str(x.dtype)} for key, x in seen.items()}
        assert forms == expected["observation_keys"]
        assert {len(x) for x in seen.values()} == {wanted["num_observations"]}
        for key, total in wanted["observation_sums"].items():
            assert seen[key].sum(dtype=float) == pytest.approx(total, **close)
        for key, means in wanted["first_frame_channel_means"].items():
            assert seen[key][0].mean((0, 1)) == pytest.approx(means, **pixels)
            assert seen[key][-1].mean() == pytest.approx(wanted["last_frame_mean"][key], **pixels)

        actions = padded(episode.actions, expected["padding_row"]["action"])
        assert [{"shape": list(actions.shape[1:]), "dtype": str(actions.dtype)}] == [*expected["action_keys"].values()]
        assert len(actions) == wanted["num_actions"]
        assert actions.sum(dtype=float) == pytest.approx(wanted["action_sum"], **close)
        np.testing.assert_allclose(actions[[0, -1]], [wanted["first_action"], wanted["last_action"]], atol=1e-3)
        rewards = padded(episode.rewards, expected["padding_row"]["reward"])
        assert [rewards.sum(), rewards[0], rewards[-1]] == pytest.approx(
            [wanted["return"], wanted["first_reward"], wanted["last_reward"]], **close
        )
        assert (episode.terminated, episode.truncated) == (wanted["terminated"], wanted["truncated"])
        assert episode.instruction == wanted.get("language")
        assert dataset.name(index).endswith(wanted.get("file", ""))
    if name.startswith(("minari", "d4rl")):
        found = [(episode.steps, episode.rewards.sum()) for episode in dataset]
        np.testing.assert_allclose(dataset.summaries(), found, atol=1e-3)


def test_reading_imports_no_framework_and_leaves_no_file_open():
    sample(NAMES[0])
    script = """
import sys, psutil
from oneiro.data.dataset import open_dataset
datasets = [open_dataset(path) for path in sys.argv[1:]]
kept = [dataset.lazy(0) for dataset in datasets]
for episode in kept:
    [column[:1] for column in episode.observations.values()]
print([name for name in ("jax", "torch", "tensorflow") if name in sys.modules])
print([file.path for file in psutil.Process().open_files() if file.path.startswith(tuple(sys.argv[1:]))])
"""
    paths = [str((SAMPLES / name).resolve()) for name in NAMES]
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True).split() == ["[]", "[]"]

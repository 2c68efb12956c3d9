from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import oneiro
from oneiro import OneiroError, OneiroWarning
from oneiro.data.reading import inside, listing
from tests.data.toys import counting, write


def test_a_dataset_is_a_sequence():
    dataset = oneiro.open_dataset(write("mes données", (counting(n, n + 1) for n in range(3))))
    assert [episode.steps for episode in dataset] == [1, 2, 3]
    assert [episode.steps for episode in dataset[1:]] == [2, 3]
    assert dataset[-1].steps == dataset[np.int64(2)].steps == 3
    with pytest.raises(IndexError, match="has 3 episodes"):
        dataset[3]


def test_a_missing_final_observation_is_marked_and_costs_no_reward():
    (episode,) = oneiro.open_dataset(write("data", [counting(0, 3, final=False)]))
    assert (episode.has_final_observation, episode.steps, episode.rewards[-1]) == (False, 3, 2.5)


def test_bad_episodes_are_named_or_skipped_and_counted():
    good = counting(0, 3)
    bad = [
        replace(good, rewards=np.zeros(2)),
        replace(good, rewards=np.array([0, np.nan, 0])),
        replace(good, observations={"obs": np.zeros((4, 2))}),
    ]
    folder = write("data", [*bad, counting(1, 3), counting(2, 3)])
    with pytest.raises(OneiroError, match=r"000000.npz: its lengths do not agree: obs 4, action 3, rewards 2"):
        oneiro.open_dataset(folder)[0]
    with pytest.warns(OneiroWarning, match="skipped 3 of 5"):
        dataset = oneiro.open_dataset(folder, skip_bad=True)
    assert [episode.rewards[0] for episode in dataset] == [100.5, 200.5]
    assert "NaN" in dataset.skipped[1]
    assert "obs (2,)" in dataset.skipped[2]


def test_what_is_no_dataset_is_explained():
    Path("recordings").mkdir()
    with pytest.raises(OneiroError, match="did you mean recordings"):
        oneiro.open_dataset("recording")
    with pytest.raises(OneiroError, match="it is empty"):
        oneiro.open_dataset("recordings")
    Path("recordings/table.csv").touch()
    with pytest.raises(OneiroError, match=r"no known layout: it holds table.csv\n.*LeRobot"):
        oneiro.open_dataset("recordings")


def test_a_dataset_is_found_where_it_was_unpacked_and_refuses_options_that_it_has_no_use_for():
    write("download/robot/v1", [counting(0, 2)])
    assert oneiro.open_dataset("download").about.format == "oneiro"
    with pytest.raises(OneiroError, match="takes no split"):
        oneiro.open_dataset("download", split="test")
    write("download/robot/v2", [counting(0, 2)])
    with pytest.raises(OneiroError, match="several datasets: robot/v1, robot/v2"):
        oneiro.open_dataset("download")


def test_a_whole_buffer_in_one_npz_is_not_taken_for_one_episode():
    np.savez("buffer.npz", observations=np.zeros((9, 2)), actions=np.zeros(9), dones=np.arange(9) % 3 == 2, logp=0)
    with pytest.warns(OneiroWarning, match="logp"), pytest.raises(OneiroError, match="dones is set at step 2"):
        oneiro.open_dataset("buffer.npz")[0]


def test_linked_folders_are_listed_once():
    for name in ("data/a/1.mp4", "elsewhere/2.mp4"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    Path("data/b").symlink_to(Path("elsewhere").absolute())
    Path("data/a/loop").symlink_to(Path("data").absolute())
    assert list(map(str, listing(Path("data"), deep=True))) == ["data/a/1.mp4", "data/b/2.mp4"]


def test_files_are_listed_by_number_without_strays():
    for name in ("a10.MP4", "a2.mp4", "._a1.mp4", ".DS_Store", "__MACOSX/a3.mp4", "b/1.mp4", "c.txt"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    assert list(map(str, listing(Path(), [".mp4"], deep=True))) == ["a2.mp4", "a10.MP4", "b/1.mp4"]


@pytest.mark.parametrize("path", ["../x", "a/../../x", "/etc/x", "C:\\x", "a\\..\\..\\x", "\\\\host\\share\\x"])
def test_metadata_cannot_name_a_file_outside(path):
    with pytest.raises(OneiroError, match="outside"):
        inside(Path("data"), path)

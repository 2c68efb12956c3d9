import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError, OneiroWarning
from oneiro.data.dataset import open_dataset
from tests.data.formats.array_files import damage, quick, read_damaged, save_hdf5, scratch


def save(file, rows=10, ends=(3,), **changes):
    count = np.arange(rows, dtype=np.float32)
    arrays = {"observations": count[:, None], "actions": -count[:, None], "rewards": count}
    arrays |= {"terminals": np.isin(count, ends), "timeouts": np.zeros(rows, bool)} | changes
    return save_hdf5(file, **{name: array for name, array in arrays.items() if array is not None})


def endings(dataset):
    return [(episode.steps, episode.terminated, episode.truncated) for episode in dataset]


@quick
@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from([(1, 0), (0, 1), (1, 1)])), min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from([(-1,), (-1, 1)]),
)
def test_episodes_come_back_as_they_were_joined(episodes, has_next, shape):
    seen = [100.0 * number + np.arange(steps + 1)[:, None] for number, (steps, _) in enumerate(episodes)]
    flags = np.concatenate([[(0.0, 0.0)] * (steps - 1) + [ending] for steps, ending in episodes])
    before, after = np.concatenate([x[:-1] for x in seen]), np.concatenate([x[1:] for x in seen])
    arrays = {"observations": before, "actions": -before, "rewards": 2 * before.reshape(shape)}
    arrays |= {"terminals": flags[:, 0].reshape(shape), "timeouts": flags[:, 1], "metadata/iteration": 7}
    dataset = open_dataset(save_hdf5(scratch() / "a.h5", **arrays, **{"next_observations": after} if has_next else {}))
    assert endings(dataset) == [(steps, *ending) for steps, ending in episodes]
    assert dataset.summaries() == [(len(x) - 1, 2 * x[:-1].sum()) for x in seen]
    for episode, x in zip(dataset, seen, strict=True):
        np.testing.assert_array_equal(episode.observations["obs"], x if has_next else x[:-1])
        np.testing.assert_array_equal(episode.actions, -x[:-1])
        np.testing.assert_array_equal(episode.rewards, 2 * x[:-1, 0])


def test_the_time_limit_counts_from_each_episodes_start(tmp_path):
    dataset = open_dataset(save(tmp_path / "a.h5", 12, ends=(1, 7), timeouts=None), episode_length=3)
    assert endings(dataset) == [(2, 1, 0), (3, 0, 1), (3, 1, 1), (3, 0, 1), (1, 0, 1)]


def test_stored_timeouts_overrule_the_episode_length(tmp_path):
    assert endings(open_dataset(save(tmp_path / "a.h5"), episode_length=2)) == [(4, 1, 0), (6, 0, 1)]


def test_missing_timeouts_are_warned_of(tmp_path):
    with pytest.warns(OneiroWarning, match=r"a\.h5 has no timeouts.*--episode-length, data\.episode_length"):
        open_dataset(save(tmp_path / "a.h5", timeouts=None))


def test_a_folder_is_read_in_order_and_a_cut_file_can_be_skipped(tmp_path):
    (folder := tmp_path / "données brutes").mkdir()
    save(folder / "run 10.HDF5", 3), save(folder / "run 2.h5", 2)
    (folder / "._run 2.h5").write_bytes(b"litter")
    (folder / "run 1.h5").write_bytes((folder / "run 2.h5").read_bytes()[:1000])
    assert open_dataset(folder).summaries() is None
    with pytest.warns(OneiroWarning, match=r"skipped 1 of 3 .*run 1\.h5: it is cut off"):
        assert [episode.steps for episode in open_dataset(folder, skip_bad=True)] == [2, 3]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actions": np.zeros((9, 1))}, "lengths do not agree: observations 10, actions 9"),
        ({"terminals": None}, "it lacks terminals"),
        ({"rewards": np.zeros((10, 2))}, "not one number a step"),
        ({"rewards": 1.0}, "not an array with a row for each step"),
        ({"rewards": h5py.SoftLink("/rewards")}, "leads nowhere"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, changes, cause):
    with pytest.raises(OneiroError, match=rf"a\.h5.*{cause}"):
        open_dataset(save(tmp_path / "a.h5", **changes))[0]


@pytest.mark.parametrize("way", ["link", "soft link through a link", "storage", "virtual"])
def test_no_other_file_is_followed(tmp_path, way):
    other = str(save_hdf5(tmp_path / "private.h5", secret=np.ones((10, 1))))
    with h5py.File(file := save(tmp_path / "a.h5", observations=None), "a") as root:
        if way == "link":
            root["observations"] = h5py.ExternalLink(other, "secret")
        elif way == "storage":
            root.create_dataset("observations", (10, 1), "u1", external=[(other, 0, 10)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((10, 1), float)
            layout[:] = h5py.VirtualSource(other, "secret", (10, 1))
            root.create_virtual_dataset("observations", layout)
        else:
            root.update(door=h5py.ExternalLink(other, "/"), observations=h5py.SoftLink("/door/secret"))
    with pytest.raises(OneiroError, match="stored in another file"):
        open_dataset(file)


def test_a_link_within_the_file_is_followed(tmp_path):
    file = save(tmp_path / "a.h5", observations=h5py.SoftLink("/raw/states"), **{"raw/states": np.ones((10, 2))})
    assert open_dataset(file)[0].observations["obs"].shape == (4, 2)


def test_a_file_that_the_caller_has_open_is_read(tmp_path):
    with h5py.File(file := save(tmp_path / "a.h5")):
        assert open_dataset(file)[0].steps == 4


def test_a_claimed_length_is_not_allocated(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        for name in ("observations", "actions", "rewards", "terminals"):
            root.create_dataset(name, (2**40,), "f4", chunks=(1024,))
    with pytest.raises(OneiroError, match="the limit is 2 GiB"):
        open_dataset(tmp_path / "a.h5")


@quick
@given(damage)
def test_damage_gives_only_oneiros_errors(harm):
    read_damaged(file := save(scratch() / "a.h5"), file, harm)

import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError, OneiroWarning
from oneiro.data.dataset import open_dataset
from oneiro.data.formats import hdf5, streams
from oneiro.data.reading import Options
from tests.data.formats.array_files import damage, noise, quick, read_damaged, save_hdf5, scratch


def save(file, array):
    if file.suffix.lower() != ".npy":
        return save_hdf5(file, anything=array)
    with file.open("wb") as stream:
        np.save(stream, array)
    return file


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
@quick
@given(
    runs=st.sampled_from([(), (1,), (2,)]),
    channels=st.sampled_from([(), (1,), (3,)]),
    is_first=st.booleans(),
    dtype=st.sampled_from(["u1", "i8", "f2", "f8"]),
    order=st.sampled_from("CF"),
    length=st.none() | st.integers(1, 9),
)
def test_frames_come_back_as_uint8_with_channels_last(name, runs, channels, is_first, dtype, order, length):
    frames = noise(*runs if channels else (), 7, 8, 10, *channels)
    stored = np.moveaxis(frames, -1, -3) if is_first and channels else frames
    stored = (stored / 255 if dtype[0] == "f" else stored).astype(dtype, order=order)
    dataset = open_dataset(save(scratch() / name, stored), episode_length=length)
    cut = length or 7
    wanted = [run[start : start + cut] for run in frames.reshape(-1, 7, 8, 10, *channels) for start in range(0, 7, cut)]
    assert dataset.summaries() == [(len(x) - 1, None) for x in wanted]
    for episode, x in zip(dataset, wanted, strict=True):
        np.testing.assert_array_equal(episode.observations["image"], x, strict=True)
        assert episode.actions is None


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (noise(20, 10, 8, 8), r"\(20, 10, 8, 8\) is ambiguous.*time × grey episodes"),
        (noise(2, 3, 10, 8, 8), "ambiguous.*episodes × channels × time"),
        (noise(2, 3, 3, 8, 8), "ambiguous.*episodes × time × channels or"),
        (noise(16, 16, 3), "no array of frames"),
        (noise(0, 8, 8, 3), "it is empty"),
        (np.full((2, 8, 8, 3), -1.0), "run from -1 to -1, outside 0 to 1"),
        (np.full((2, 8, 8, 3), np.nan), "run from nan"),
        (np.full((2, 8, 8), 4000, np.uint16), "outside 0 to 255"),
        (np.array([{}], object), "pickled"),
    ],
)
def test_what_cannot_be_read_as_frames_is_named(tmp_path, array, cause):
    with pytest.raises(OneiroError, match=rf"a\.npy.*{cause}"):
        open_dataset(save(tmp_path / "a.npy", array))[0]


def test_the_array_is_chosen_by_its_name_or_not_at_all(tmp_path):
    file = save_hdf5(tmp_path / "a.h5", frames=noise(3, 8, 8, 3), masks=noise(5, 8, 8), fps=30)
    assert open_dataset(file)[0].rows == 3
    with pytest.raises(OneiroError, match="2 of its arrays could be the frames, such as left, right"):
        open_dataset(save_hdf5(tmp_path / "b.h5", left=noise(3, 8, 8), right=noise(3, 8, 8)))


def test_a_folder_gives_an_episode_a_file(tmp_path):
    save(tmp_path / "clip 10.NPY", noise(4, 8, 8, 3)), save(tmp_path / "clip 9.H5", noise(3, 8, 8, 3))
    (tmp_path / "clip 11.npy").write_bytes((tmp_path / "clip 10.NPY").read_bytes()[:-1])
    (tmp_path / "._clip 9.h5").write_bytes(b"litter")
    save(tmp_path / "labels.npy", np.arange(3))
    with pytest.warns(OneiroWarning) as caught:
        assert [episode.rows for episode in open_dataset(tmp_path, skip_bad=True)] == [3, 4]
    assert "labels.npy" in str(caught[0].message)
    assert "clip 11.npy: an array is cut off" in str(caught[1].message)


def test_arrays_beside_other_data_are_not_claimed(tmp_path):
    save(tmp_path / "labels.npy", np.arange(3)), save(tmp_path / "names.npy", np.array([{}], object))
    (tmp_path / "clip.mp4").touch()
    assert streams.recognise(tmp_path, Options()) is None


def test_a_stream_of_20_gigabytes_is_read_a_little_at_a_time(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root.create_dataset("frames", (1_700_000, 64, 64, 3), "u1", chunks=(1, 64, 64, 3))[-1] = 9
    tracemalloc.start()
    last = open_dataset(tmp_path).lazy(0).observations["image"][-2:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last.mean((1, 2, 3)).tolist() == [0, 9]
    assert peak < 2**25
    with pytest.raises(OneiroError, match="the limit is 2 GiB"):
        open_dataset(tmp_path)[0]


def test_frames_compressed_together_are_inflated_once(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root.create_dataset("frames", data=(frames := noise(250, 8, 8, 3)), chunks=(100, 2, 2, 1), compression="lzf")
    reads, real = [], hdf5.read
    monkeypatch.setattr(hdf5, "read", lambda *arguments: reads.append(arguments[2:]) or real(*arguments))
    episodes = [episode.observations["image"] for episode in open_dataset(tmp_path, episode_length=30)]
    np.testing.assert_array_equal(np.concatenate(episodes), frames)
    assert reads == [(0, 100), (100, 200), (200, 300)]


@pytest.mark.parametrize(
    ("shape", "cause"), [((1, 10**4, 10**4, 3), "8,192 × 8,192"), ((2**40, 2, 8, 8, 3), "episodes")]
)
def test_a_claimed_size_is_refused(tmp_path, shape, cause):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root.create_dataset("frames", shape, "u1", chunks=True)
    with pytest.raises(OneiroError, match=cause):
        open_dataset(tmp_path)


def test_a_group_that_holds_itself_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as root:
        root["again"] = root["twice"] = root["/"]
    with pytest.raises(OneiroError, match="a group that holds itself"):
        open_dataset(tmp_path)


@quick
@given(st.sampled_from(["a.npy", "a.h5"]), damage)
def test_damage_gives_only_oneiros_errors(name, harm):
    read_damaged(file := save(scratch() / name, noise(2, 8, 8)), file, harm)

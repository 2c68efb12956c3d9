import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import oneiro
from oneiro import Episode, OneiroError
from oneiro.data import columns
from tests.data.toys import counting, write

quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


@st.composite
def episodes(draw):
    steps = draw(st.integers(1, 9))

    def column(rows):
        dtype = draw(st.sampled_from(["u1", "i8", "f4", "f8", "?"]))
        return draw(arrays.arrays(dtype, (rows, *draw(arrays.array_shapes(min_dims=0, max_dims=2, max_side=3)))))

    keys = st.lists(st.text("aé/. 0", min_size=1, max_size=4), min_size=1, max_size=3, unique=True)
    rows, actions = steps + draw(st.booleans()), draw(st.sampled_from(["plain", "dict"]))
    return Episode(
        {key: column(rows) for key in draw(keys)},
        column(steps) if actions == "plain" else {key: column(steps) for key in draw(keys)},
        np.arange(steps) / 2 if draw(st.booleans()) else None,
        *draw(st.tuples(st.booleans(), st.booleans(), st.none() | st.text(), st.none() | st.integers(0, 2**62))),
    )


@quick
@given(episodes())
def test_an_episode_comes_back_as_it_was_written(tmp_path_factory, episode):
    (found,) = oneiro.open_dataset(write(tmp_path_factory.mktemp("own"), [episode]))
    np.testing.assert_equal(vars(found), vars(episode))
    assert [x.dtype for x in found.observations.values()] == [x.dtype for x in episode.observations.values()]


@quick
@given(st.floats(0, 0.999), st.integers(1, 255), st.booleans())
def test_a_damaged_file_is_named_or_reads_as_before(tmp_path_factory, place, flip, cut):
    folder = write(tmp_path_factory.mktemp("own"), [counting(1, 20)])
    content = bytearray((file := folder / "episode-000000.npz").read_bytes())
    content[int(place * len(content))] ^= flip
    file.write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        np.testing.assert_equal(vars(oneiro.open_dataset(folder)[0]), vars(counting(1, 20)))
    except OneiroError as error:
        assert file.name in str(error)


def test_any_rows_can_be_read_across_pieces(monkeypatch):
    monkeypatch.setattr(columns, "_PIECE_BYTES", 12)
    folder = write("data", [counting(0, 10)])
    assert len(np.load(folder / "episode-000000.npz").files) == 4 + 3
    column = oneiro.open_dataset(folder).lazy(0).observations["obs"]
    for start in range(11):
        for stop in range(start, 12):
            assert column[start:stop].ravel().tolist() == list(range(start, stop))


def test_writers_at_the_same_time_lose_no_episode():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda first: write("data", (counting(first + n, 2) for n in range(10))), range(0, 40, 10)))
    assert sorted(episode.observations["obs"][0, 0] for episode in oneiro.open_dataset("data")) == [
        *range(0, 4000, 100)
    ]


def test_an_episode_that_fails_half_way_leaves_nothing():
    def fail(start, stop):
        raise OSError("the disk is full")

    folder = write("data", [counting(0, 2)])
    before = sorted(folder.iterdir())
    with pytest.raises(OSError, match="full"):
        write(folder, [Episode({"obs": columns.Column((3, 1), np.dtype("f4"), fail)})])
    assert sorted(folder.iterdir()) == before


def test_episodes_of_other_spaces_or_among_other_files_are_refused():
    write("data", [counting(0, 2)], action_space=spaces.Discrete(2))
    with pytest.raises(OneiroError, match="another action space"):
        write("data", [], action_space=spaces.Discrete(3))
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    with pytest.raises(OneiroError, match="holds other files"):
        write("mine", [])


def test_a_newer_format_asks_for_an_upgrade():
    marker = write("data", [counting(0, 2)]) / "oneiro.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"format": 2}))
    with pytest.raises(OneiroError, match="upgrade oneiro"):
        oneiro.open_dataset("data")


@pytest.mark.parametrize(
    ("header", "message"),
    [({"descr": "<f8", "shape": (2**40,)}, "the limit is 2 GiB"), ({"descr": "|O", "shape": (2,)}, "never loaded")],
)
def test_an_array_is_judged_by_its_header_before_it_is_loaded(header, message):
    file = write("data", [Episode({"obs": np.zeros((3, 1))})]) / "episode-000000.npz"
    with zipfile.ZipFile(file) as archive:
        described = json.loads(archive.read("episode.json"))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("episode.json", json.dumps(described | {"actions": True}))
        with archive.open("actions.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, header | {"fortran_order": False})
    with pytest.raises(OneiroError, match=f"episode-000000.npz.*{message}"):
        oneiro.open_dataset("data")[0]


def test_reading_imports_no_large_library():
    write("data", [counting(0, 2)])
    code = "import oneiro, sys; oneiro.open_dataset('data')[0]; print(*{'jax', 'av', 'h5py'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"

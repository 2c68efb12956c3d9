import io
import json
import shutil
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from oneiro.core.errors import OneiroError, OneiroWarning
from oneiro.core.spaces import FlatSpace
from oneiro.data import columns
from oneiro.data.dataset import open_dataset
from oneiro.data.formats import minari
from oneiro.data.reading import Options
from tests.data.formats.array_files import damage, quick, read_damaged, save_hdf5, scratch

KINDS = ["hdf5", "arrow", "parquet"]
DISCRETE = {"type": "Discrete", "dtype": "int64", "start": 0, "n": 99}
TEXT = {"type": "Text", "max_length": 20, "min_length": 1, "charset": "abc"}


def box(*shape, dtype="float32", low=-np.inf, high=np.inf):
    return {"type": "Box", "dtype": dtype, "shape": shape, "low": low, "high": high}


def values(space, rows, start=0):
    match space["type"]:
        case "Dict":
            return {name: values(part, rows, start + 1) for name, part in space["subspaces"].items()}
        case "Tuple":
            return tuple(values(part, rows, start + index) for index, part in enumerate(space["subspaces"]))
        case "Text":
            return ["va à gauche"] * rows
    shape = (rows, *space.get("shape", np.shape(space.get("nvec"))))
    return (start + np.arange(np.prod(shape))).reshape(shape).astype(space["dtype"])


def flat(value, key=""):
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: x for name, part in parts for k, x in flat(part, f"{key}/{name}".lstrip("/")).items()}
    return {} if isinstance(value, list) else {key: value}


def store(group, name, value):
    if isinstance(value, dict | tuple):
        for key, part in (
            value.items() if isinstance(value, dict) else ((f"_index_{i}", x) for i, x in enumerate(value))
        ):
            store(group, f"{name}/{key}", part)
    elif isinstance(value[0], bytes):
        rows = [np.frombuffer(content, np.uint8) for content in value]
        group.create_dataset(name, data=rows, dtype=h5py.vlen_dtype("u1") if len(set(map(len, rows))) > 1 else None)
    else:
        group[name] = value


def arrow_array(value, filler):
    if isinstance(value, dict | tuple):
        parts = value if isinstance(value, dict) else {str(index): x for index, x in enumerate(value)}
        return pa.StructArray.from_arrays([arrow_array(x, filler) for x in parts.values()], list(parts))
    if isinstance(value, list):
        return pa.array(value + [None] * filler)
    rows = np.concatenate([value, np.zeros_like(value[:filler])])
    return pa.array(rows) if rows.ndim == 1 else pa.FixedSizeListArray.from_arrays(rows.ravel(), rows[0].size)


def save(folder, kind, lengths=(3, 2), seen=None, acted=DISCRETE, observations=None, packing=None, **changes):
    """Write a dataset as the description of the format has it."""
    seen = seen or box(2)
    (data := folder / "data").mkdir(parents=True)
    for number, steps in enumerate(lengths):
        is_last = np.arange(steps) == steps - 1
        episode = {"observations": observations or values(seen, steps + 1), "actions": values(acted, steps)}
        episode |= {"rewards": np.arange(steps) + 1.0, "terminations": is_last & (number % 2 == 0)}
        episode |= {"truncations": is_last & (number % 2 == 1)}
        details = {"total_steps": steps, "seed": 2**63 + number, "rewards_sum": float(episode["rewards"].sum())}
        if kind == "hdf5":
            with h5py.File(data / "main_data.hdf5", "a") as root:
                store(root, f"episode_{number}", episode)
                root[f"episode_{number}"].attrs.update(details)
            continue
        (place := data / str(number)).mkdir()
        (place / "metadata.json").write_text(json.dumps(details))
        table = pa.table({name: arrow_array(x, int(name != "observations")) for name, x in episode.items()})
        if kind == "parquet":
            pq.write_table(table, place / "part-0.parquet", row_group_size=2)
        else:
            options = pa.ipc.IpcWriteOptions(compression=packing)
            with pa.ipc.new_file(str(place / "part-0.arrow"), table.schema, options=options) as writer:
                writer.write_table(table, 2)
    metadata = {"data_format": kind, "total_episodes": len(lengths), "total_steps": sum(lengths)}
    metadata |= {"observation_space": json.dumps(seen), "action_space": json.dumps(acted), "minari_version": "0.5.4"}
    (data / "metadata.json").write_text(json.dumps(metadata | changes, indent=1), "utf-8-sig", newline="\r\n")
    return folder


def jpeg(brightness, shape, padding=0):
    Image.fromarray(np.full(shape, brightness, np.uint8)).save(content := io.BytesIO(), "JPEG")
    return content.getvalue().ljust(1000 + padding, b"\0")


leaves = st.sampled_from(
    [DISCRETE, box(), box(1), box(2, 3, dtype="float64"), {"type": "MultiDiscrete", "dtype": "int64", "nvec": [99, 99]}]
)
nested = st.recursive(
    leaves,
    lambda parts: (
        st.dictionaries(st.sampled_from(["a", "é b", "z"]), parts, min_size=1).map(
            lambda named: {"type": "Dict", "subspaces": named}
        )
        | st.lists(parts, min_size=1, max_size=3).map(lambda ordered: {"type": "Tuple", "subspaces": ordered})
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(lengths=st.lists(st.integers(1, 4), min_size=1, max_size=2), seen=nested, acted=nested)
def test_any_spaces_come_back_under_their_flat_keys(kind, lengths, seen, acted):
    dataset = open_dataset(save(scratch(), kind, lengths, seen, acted))
    assert dataset.summaries() == [(steps, steps * (steps + 1) / 2) for steps in lengths]
    for number, (episode, steps) in enumerate(zip(dataset, lengths, strict=True)):
        for found, space, stored, rows, name in [
            (episode.observations, dataset.about.observation_space, seen, steps + 1, "obs"),
            (episode.flat_actions, dataset.about.action_space, acted, steps, "action"),
        ]:
            wanted = {key or name: x for key, x in flat(values(stored, rows)).items()}
            assert found.keys() == wanted.keys() == FlatSpace(space, name).leaves.keys()
            for key, x in wanted.items():
                np.testing.assert_array_equal(found[key], x, strict=True)
        assert isinstance(episode.actions, dict) == ("subspaces" in acted)
        assert episode.rewards.tolist() == list(range(1, steps + 1))
        assert (episode.terminated, episode.truncated, episode.seed) == (number == 0, number == 1, 2**63 + number)


@pytest.mark.parametrize("kind", KINDS)
def test_text_becomes_the_instruction_and_its_neighbours_keep_their_keys(tmp_path, kind):
    dataset = open_dataset(save(tmp_path, kind, seen={"type": "Tuple", "subspaces": [TEXT, DISCRETE]}))
    assert dataset.about.observation_space == spaces.Dict({"1": spaces.Discrete(99)})
    assert (list(dataset[0].observations), dataset[0].instruction) == (["1"], "va à gauche")


@pytest.mark.parametrize(("kind", "growth"), [("hdf5", 0), ("hdf5", 1), ("arrow", 1), ("parquet", 1)])
@pytest.mark.parametrize("shape", [(32, 40), (32, 40, 3)])
def test_jpeg_frames_are_decoded(tmp_path, kind, growth, shape):
    frames = [jpeg(50 * row, shape, growth * row) for row in range(3)]
    save(tmp_path, kind, [2], box(*shape, dtype="uint8", low=0, high=255), observations=frames)
    found = open_dataset(tmp_path).lazy(0).observations["obs"][1:]
    np.testing.assert_allclose(found, [np.full(shape, 50), np.full(shape, 100)], atol=1)


def test_a_frame_unlike_its_space_is_named(tmp_path):
    save(tmp_path, "arrow", [1], box(32, 32, dtype="uint8", low=0, high=255), observations=[jpeg(0, (32, 40))] * 2)
    with pytest.raises(OneiroError, match=r"part-0\.arrow: frame 0 of observations has the shape \(32, 40\)"):
        open_dataset(tmp_path)[0]


def test_version_0_4_keeps_its_metadata_in_attributes(tmp_path):
    metadata = json.loads((file := save(tmp_path, "hdf5") / "data" / "metadata.json").read_bytes())
    file.unlink()
    with h5py.File(main := file.with_name("main_data.hdf5"), "a") as root:
        root.attrs.update(metadata)
        root["episode_0"].attrs["seed"] = "None"
        del root["episode_0"].attrs["rewards_sum"]
    for path in (tmp_path, tmp_path / "data", main):
        dataset = open_dataset(path)
        assert (dataset.about.action_space, dataset[0].seed) == (spaces.Discrete(99), None)
        assert dataset.summaries() == [(3, None), (2, 3)]


@pytest.mark.parametrize("kind", KINDS)
def test_without_spaces_the_environment_is_described_but_never_imported(tmp_path, kind, monkeypatch):
    (tmp_path / "planted.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    spec = {
        "id": "A-v0",
        "entry_point": "planted:A",
        "max_episode_steps": 7,
        "kwargs": {"g": 1, "render_mode": "human"},
    }
    dataset = open_dataset(save(tmp_path, kind, observation_space=None, action_space=None, env_spec=json.dumps(spec)))
    assert dataset.about.env == {"id": "A-v0", "kwargs": {"g": 1}, "time_limit": 7}
    assert (dataset[0].observations["obs"].shape, dataset[0].actions.tolist()) == ((4, 2), [0, 1, 2])
    assert "planted" not in sys.modules


@pytest.mark.parametrize("kind", KINDS)
def test_names_and_litter_change_nothing(tmp_path, kind):
    folder = save(tmp_path / "mes données-v0", kind, range(1, 13))
    for file in [file for file in folder.rglob("*") if file.is_file()]:
        file.rename(file.with_suffix(file.suffix.upper()))
        file.with_name(f"._{file.name}").write_bytes(b"litter")
    assert [episode.steps for episode in open_dataset(folder)] == list(range(1, 13))


@pytest.mark.parametrize("kind", ["hdf5", "arrow"])
def test_totals_that_disagree_are_named(tmp_path, kind):
    with pytest.warns(OneiroWarning, match="skipped 1 of 3 .* should be 3 episodes, but the files hold 2"):
        open_dataset(save(tmp_path / "a", kind, total_episodes=3), skip_bad=True)
    with pytest.warns(OneiroWarning, match="states 1 episodes, but the files hold 2"):
        assert len(open_dataset(save(tmp_path / "b", kind, total_episodes=1))) == 2
    with pytest.raises(OneiroError, match=r"metadata\.json: it states 1,000,000,000,000 episodes"):
        open_dataset(save(tmp_path / "c", kind, total_episodes=10**12))
    with pytest.warns(OneiroWarning, match="states 6 steps, but its episodes state 5"):
        open_dataset(save(tmp_path / "d", kind, total_steps=6)).summaries()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("rewards", None, "it lacks rewards"),
        ("observations", np.zeros((2, 2)), "lengths do not agree"),
        ("observations", np.zeros((3, 5)), r"rows of shape \(5,\), but its space has \(2,\)"),
        ("observations", h5py.ExternalLink("../../other.h5", "x"), "stored in another file"),
    ],
)
def test_a_fault_waits_for_its_episode(tmp_path, name, value, cause):
    save_hdf5(tmp_path / "other.h5", x=np.zeros((3, 2)))
    with h5py.File(save(tmp_path / "a", "hdf5") / "data" / "main_data.hdf5", "a") as root:
        del root[f"episode_1/{name}"]
        root["episode_1"].update({} if value is None else {name: value})
    dataset = open_dataset(tmp_path / "a")
    assert dataset[0].steps == 3
    with pytest.raises(OneiroError, match=rf"main_data\.hdf5 \(episode_1\).*{cause}"):
        dataset[1]


def test_summaries_follow_no_link_to_another_file(tmp_path):
    main = save(tmp_path / "a", "hdf5") / "data" / "main_data.hdf5"
    with h5py.File(other := shutil.copy(main, tmp_path / "other.h5")), h5py.File(main, "a") as root:
        del root["episode_1"]
        root["episode_1"] = h5py.ExternalLink(str(other), "episode_1")
    assert open_dataset(tmp_path / "a").summaries() is None


def test_an_episode_that_states_other_steps_is_named(tmp_path):
    (save(tmp_path, "arrow") / "data" / "1" / "metadata.json").write_text('{"total_steps": 9}')
    with pytest.raises(OneiroError, match="it states 9 steps, but holds 2"):
        open_dataset(tmp_path)[1]


@pytest.mark.parametrize(("kind", "name"), [("hdf5", "main_data.hdf5"), ("parquet", "0/part-0.parquet")])
def test_a_missing_file_is_named(tmp_path, kind, name):
    (save(tmp_path, kind) / "data" / name).unlink()
    with pytest.raises(OneiroError, match=f"{name}: the file is missing"):
        open_dataset(tmp_path)[0]


@pytest.mark.parametrize(
    ("space", "cause"), [(box(10**6, 10**6), "the limit is 2 GiB"), ({"type": "Graph"}, "unknown type Graph")]
)
def test_a_space_that_cannot_be_built_is_refused(tmp_path, space, cause):
    with pytest.raises(OneiroError, match=rf"metadata\.json.*{cause}"):
        open_dataset(save(tmp_path, "arrow", observation_space=json.dumps(space)))


@pytest.mark.parametrize("kind", ["arrow", "parquet"])
def test_a_compressed_table_is_measured_before_it_is_inflated(tmp_path, kind, monkeypatch):
    save(tmp_path, kind, [3], box(20_000, dtype="uint8", low=0, high=255), packing="zstd")
    dataset = open_dataset(tmp_path)
    monkeypatch.setattr(columns, "MOST_BYTES", 50_000)
    with pytest.raises(OneiroError, match="the limit"):
        dataset.lazy(0)


def test_other_layouts_are_not_claimed(tmp_path):
    (tmp_path / "metadata.json").write_text("{}"), (tmp_path / "0").mkdir()
    for path in (tmp_path, tmp_path / "metadata.json", save_hdf5(tmp_path / "a.hdf5", x=[1])):
        assert minari.recognise(path, Options()) is None


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("hdf5", "main_data.hdf5"),
        ("arrow", "metadata.json"),
        ("arrow", "0/part-0.arrow"),
        ("parquet", "0/part-0.parquet"),
    ],
)
@quick
@given(harm=damage)
def test_damage_gives_only_oneiros_errors(kind, name, harm):
    # The HDF5 library itself can loop for ever on a damaged heap, which is where it keeps text.
    parts = {"x": box(2)} | ({} if kind == "hdf5" else {"mission": TEXT})
    folder = save(scratch(), kind, [3], {"type": "Dict", "subspaces": parts})
    read_damaged(folder, folder / "data" / name, harm)

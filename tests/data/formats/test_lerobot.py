import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError
from oneiro.data import columns
from oneiro.data.dataset import open_dataset
from tests.data.formats.footage_samples import assert_matches_expected, numbered_frames, numbers_of, write_video

arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

TASK = "lève\u2028le bras"
TOP, SIDE = "observation.images.top", "observation.images.side"


def save_table(file, content, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(arrow.Table.from_pylist(content), file, **options)


def save_lines(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(x, ensure_ascii=False) + "\n" for x in lines), "utf-8-sig", newline="\r\n")


def build(folder, version, lengths=(3, 4, 2), cameras=None, flags=None, group_rows=4, features=None, **changes):
    """Row n of the dataset holds n everywhere. `cameras` gives the v3 file of each episode."""
    cameras, flags, starts = cameras or {}, flags or {}, [0, *itertools.accumulate(lengths)]
    spans = [range(*pair) for pair in itertools.pairwise(starts)]
    rows = [
        [
            {"observation.state": [n, n + 0.5], "action": n, "next.reward": float(n), "episode_index": episode}
            | {"index": n, "task_index": 0}
            | {flag: is_set and n == span[-1] for flag, is_set in flags.items()}
            for n in span
        ]
        for episode, span in enumerate(spans)
    ]
    dtypes = {"action": "int64", "next.reward": "float32", "index": "int64", "task_index": "int64"}
    stated = {key: {"dtype": dtype, "shape": [1]} for key, dtype in (dtypes | dict.fromkeys(flags, "bool")).items()}
    stated |= {"observation.state": {"dtype": "float64", "shape": [2]}} | {key: {"dtype": "video"} for key in cameras}
    paths = (build_v3 if version == "v3.0" else build_v2)(folder, spans, rows, cameras, group_rows)
    info = {"codebase_version": version, "fps": 10, "chunks_size": 2, "features": stated | (features or {})}
    totals = {"total_episodes": len(lengths), "total_frames": starts[-1]}
    save_lines(folder / "meta/info.json", [info | totals | paths | changes])
    return folder


def build_v2(folder, spans, rows, cameras, group_rows):
    for n, span in enumerate(spans):
        save_table(folder / f"data/{n // 2}/{n:03d}.parquet", rows[n], row_group_size=group_rows)
        for key in cameras:
            write_video(folder / f"videos/{key}/{n}.mp4", numbered_frames(span))
    save_lines(folder / "meta/episodes.jsonl", [{"episode_index": n, "length": len(x)} for n, x in enumerate(spans)])
    save_lines(folder / "meta/tasks.jsonl", [{"task_index": 0, "task": TASK}])
    means = [{"episode_index": n, "stats": {"next.reward": {"mean": [np.mean(x)]}}} for n, x in enumerate(spans)]
    save_lines(folder / "meta/episodes_stats.jsonl", means)
    return {
        "data_path": "data/{episode_chunk}/{episode_index:03d}.parquet",
        "video_path": "videos/{video_key}/{episode_index}.mp4",
    }


def build_v3(folder, spans, rows, cameras, group_rows):
    entries = [
        {"episode_index": n, "length": len(span), "data/chunk_index": 0, "data/file_index": n // 2}
        | {"stats/next.reward/mean": [np.mean(span)]}
        for n, span in enumerate(spans)
    ]
    for n in range(0, len(spans), 2):
        content = [*itertools.chain(*rows[n : n + 2])]
        save_table(folder / f"data/{n // 2}.parquet", content, row_group_size=group_rows)
    for key, files in cameras.items():
        for file in set(files):
            shown, time = [], 0.0
            for n in np.flatnonzero(np.equal(files, file)):
                end = sum([0.1] * len(spans[n]), time)
                place = {"chunk_index": 0, "file_index": file, "from_timestamp": time, "to_timestamp": end}
                entries[n] |= {f"videos/{key}/{name}": value for name, value in place.items()}
                shown, time = [*shown, *spans[n]], end
            write_video(folder / f"videos/{key}/{file}.mp4", numbered_frames(shown), options={"crf": "5"})
    for n in range(0, len(spans), 2):
        save_table(folder / f"meta/episodes/chunk-000/file-{n}.parquet", entries[n : n + 2])
    (folder / "meta/episodes/chunk-000/._file-0.parquet").write_bytes(b"resource fork")
    save_table(folder / "meta/tasks.parquet", [{"task_index": 0, "task": TASK}])
    return {"data_path": "data/{file_index}.parquet", "video_path": "videos/{video_key}/{file_index}.mp4"}


versions = pytest.mark.parametrize("version", ["v2.1", "v3.0"])


@pytest.mark.parametrize(
    "name", ["v20_video", "v21_video", "v21_images", "v30_video", "v30_video_multifile", "v30_images"]
)
def test_samples_match_lerobot(name):
    for episode, facts in assert_matches_expected(f"lerobot_{name}", pixel_tolerance=1e-3 if "images" in name else 2):
        assert not episode.has_final_observation
        assert episode.terminated == bool(facts.get("last_done") and facts.get("last_success"))


def test_rows_come_back_however_they_are_grouped(tmp_path_factory):
    @settings(max_examples=20, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(["v2.1", "v3.0"]), st.lists(st.integers(1, 7), min_size=1, max_size=5), st.integers(1, 9))
    def check(version, lengths, group_rows):
        dataset = open_dataset(build(tmp_path_factory.mktemp("é x"), version, lengths, group_rows=group_rows))
        expected = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
        for episode, summary, rows in zip(dataset, dataset.summaries(), expected, strict=True):
            assert {key: x.tolist() for key, x in episode.observations.items()} == {
                "observation.state": [[n, n + 0.5] for n in rows]
            }
            assert episode.actions.tolist() == episode.rewards.tolist() == rows.tolist()
            assert (summary, episode.instruction) == (pytest.approx((len(rows), rows.sum())), TASK)

    check()


@versions
def test_every_frame_belongs_to_its_row_when_cameras_roll_over_apart(tmp_path, version):
    dataset = open_dataset(build(tmp_path, version, (8, 3, 7, 4), {TOP: [0, 0, 0, 1], SIDE: [0, 1, 1, 1]}))
    for episode in dataset:
        assert numbers_of(episode.observations[TOP]) == numbers_of(episode.observations[SIDE]) == list(episode.actions)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"next.done": True}, (False, False)),
        ({"next.done": True, "next.success": False}, (False, False)),
        ({"next.done": False, "next.success": True}, (False, False)),
        ({"next.done": True, "next.success": True}, (True, False)),
        ({"next.done": True, "next.truncated": True}, (False, True)),
    ],
)
def test_end_flags_go_only_as_far_as_the_format_says(tmp_path, flags, expected):
    episode = open_dataset(build(tmp_path, "v3.0", flags=flags))[0]
    assert (episode.terminated, episode.truncated) == expected


@versions
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"total_episodes": 2}, "total_episodes is 2, but .* lists 3"),
        ({"total_frames": 10}, "total_frames is 10, but .* lists 9"),
        ({"codebase_version": "v1.6"}, "LeRobot v1.6"),
        ({"fps": 0}, "fps cannot be"),
        ({"data_path": "../elsewhere.parquet"}, "outside"),
        ({"video_path": "{video_key.__class__}"}, "cannot be filled"),
        ({"video_path": "{video_key:9999999999}"}, "cannot be filled"),
    ],
)
def test_bad_metadata_is_named(tmp_path, version, changes, cause):
    with pytest.raises(OneiroError, match=rf"info\.json: .*{cause}"):
        open_dataset(build(tmp_path, version, cameras={TOP: [0, 0, 0]} if "video_path" in changes else {}, **changes))


@versions
def test_a_missing_or_short_video_is_named_and_can_be_skipped(tmp_path, version):
    video = build(tmp_path, version, cameras={TOP: [0, 1, 2]}) / f"videos/{TOP}/1.mp4"
    write_video(video, numbered_frames(range(3)))
    with pytest.raises(OneiroError, match=r"1\.mp4: it has 3 frames for the 4 rows"):
        open_dataset(tmp_path)[1]
    video.unlink()
    with pytest.warns(match=r"skipped 1 of 3.*1\.mp4: the video is missing"):
        assert [episode.steps for episode in open_dataset(tmp_path, skip_bad=True)] == [3, 2]


@versions
def test_rows_that_disagree_with_the_index_are_named(tmp_path, version):
    file = max(build(tmp_path, version).glob("data/**/*.parquet"))
    parquet.write_table(parquet.read_table(file)[:1], file)
    with pytest.raises(OneiroError, match=f"{file.name}.*it has 1 rows, where .* states 2"):
        open_dataset(tmp_path)[2]


def test_a_file_that_the_index_omits_is_named(tmp_path):
    (build(tmp_path, "v3.0") / "data/2.parquet").touch()
    with pytest.warns(match=r"2\.parquet is not read"):
        open_dataset(tmp_path)


def test_a_dataset_without_its_info_is_not_taken_for_videos(tmp_path):
    (build(tmp_path, "v2.1", [2], {TOP: [0]}) / "meta/info.json").unlink()
    with pytest.raises(OneiroError, match=r"info\.json"):
        open_dataset(tmp_path)


def test_a_depth_video_is_left_out(tmp_path):
    depth = {"observation.images.depth": {"dtype": "video", "info": {"video.is_depth_map": True}}}
    with pytest.warns(match=r"left out observation\.images\.depth"):
        assert list(open_dataset(build(tmp_path, "v3.0", features=depth))[0].observations) == ["observation.state"]


def test_splits(tmp_path):
    build(tmp_path, "v3.0", splits={"train": "0:2", "test": "2:3"})
    assert [episode.steps for episode in open_dataset(tmp_path)] == [3, 4]
    assert [episode.steps for episode in open_dataset(tmp_path, split="test")] == [2]
    assert len(open_dataset(build(tmp_path, "v3.0", splits={"train": "0:1"}))) == 3


def test_rows_past_the_size_limit_are_refused(tmp_path, monkeypatch):
    dataset = open_dataset(build(tmp_path, "v2.1", [500], group_rows=500))
    monkeypatch.setattr(columns, "MOST_BYTES", 5000)
    with pytest.raises(OneiroError, match="the limit is"):
        dataset.lazy(0)


@versions
def test_damaged_files_raise_no_other_error(tmp_path, version):
    files = sorted(file for file in build(tmp_path, version).rglob("[!.]*") if file.is_file())

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(files), st.floats(0, 1), st.binary(max_size=3), st.booleans())
    def check(file, where, junk, is_cut):
        content = file.read_bytes()
        place = int(where * len(content))
        file.write_bytes(content[:place] + junk + (b"" if is_cut else content[place + len(junk) :]))
        try:
            dataset = open_dataset(tmp_path)
            assert len(dataset.summaries()) == len(list(dataset)) == 3
        except OneiroError as error:
            assert str(tmp_path) in str(error)
        finally:
            file.write_bytes(content)

    check()


def test_recognising_another_layout_imports_no_decoder(tmp_path):
    script = """
import pathlib, sys
from oneiro.data.formats import images, lerobot, rlds, videos
from oneiro.data.reading import Options
assert not any(each.recognise(pathlib.Path.cwd(), Options()) for each in (images, lerobot, rlds, videos))
assert not {"av", "PIL", "pyarrow", "jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)

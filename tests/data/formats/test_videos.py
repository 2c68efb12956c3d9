import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError
from oneiro.data import columns
from oneiro.data.dataset import open_dataset
from oneiro.data.formats import footage
from tests.data.formats.footage_samples import assert_matches_expected, numbered_frames, numbers_of, write_video

FRAMES = numbered_frames(range(40))
REORDERED = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1", "crf": "5"}
KINDS = {
    "a.mp4": {"options": REORDERED, "muxing": {"movflags": "faststart"}},
    "index last.MOV": {"options": REORDERED},
    "fragmented.mp4": {"options": REORDERED, "muxing": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {"options": REORDERED},
    "a.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "lossless": "1", "deadline": "realtime"}},
    "h264.avi": {"options": REORDERED},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2", "qmax": "2"}},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return {name: write_video(folder / name, FRAMES, **kind) for name, kind in KINDS.items()}


def frames_of(file):
    return open_dataset(file).lazy(0).observations["image"]


@pytest.mark.parametrize("name", ["mp4_clips", "mp4_nasa"])
def test_samples_match_ffmpeg(name):
    assert_matches_expected(name, {"image": "frames"})


@pytest.mark.parametrize("name", KINDS)
def test_any_range_of_frames_is_found_in_any_order(videos, name):
    column = frames_of(videos[name])
    assert column.shape == FRAMES.shape
    for start, stop in [(0, 3), (3, 5), (7, 9), (35, 40), (11, 14), (23, 24), (22, 26), (0, 40)]:
        assert numbers_of(column[start:stop]) == list(range(start, stop))


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_off_video_is_named(videos, name, tmp_path):
    content = videos[name].read_bytes()
    (tmp_path / name).write_bytes(content[: -200 if "fragmented" in name else -30])
    with pytest.raises(OneiroError, match=f"{name}: it is cut off"):
        open_dataset(tmp_path)[0]


def test_successive_pieces_share_one_decoder(videos, monkeypatch):
    column, opened, original = frames_of(videos["a.mp4"]), [], footage._opened
    monkeypatch.setattr(footage, "_opened", lambda file: opened.append(file) or original(file))
    assert [numbers_of(column[row : row + 1])[0] for row in range(40)] == list(range(40))
    assert len(opened) == 1


def test_threads_can_share_a_column(videos):
    column, starts = frames_of(videos["a.mp4"]), [*range(38)] * 2
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda start: numbers_of(column[start : start + 2]), starts))
    assert found == [[start, start + 1] for start in starts]


def test_half_read_videos_hold_few_files_and_none_once_dropped(videos):
    def held():
        return sum(file.path == str(videos["a.mkv"]) for file in psutil.Process().open_files())

    kept = [frames_of(videos["a.mkv"]) for _ in range(20)]
    assert [numbers_of(column[:1]) for column in kept] == [[0]] * 20
    assert 0 < held() <= 8
    kept.clear()
    assert held() == 0


def test_a_folder_is_searched_at_any_depth_in_natural_order(tmp_path):
    for number, name in enumerate(["clip 2.mp4", "clip 10.MP4", "été: 100%/deep/x%d.mkv"]):
        write_video(tmp_path / name, numbered_frames([number] * 2), rate=25)
    (tmp_path / "._clip 2.mp4").write_bytes(b"resource fork")
    dataset = open_dataset(tmp_path)
    assert [numbers_of(episode.observations["image"]) for episode in dataset] == [[0, 0], [1, 1], [2, 2]]
    assert dataset.about.fps == 25
    assert len(open_dataset(tmp_path, split="été: 100%")) == 1


def test_a_bad_first_video_can_be_skipped(tmp_path):
    (tmp_path / "1.mp4").touch()
    write_video(tmp_path / "2.mp4", FRAMES[:2])
    with pytest.warns(match="skipped 1 of 2.*1.mp4"):
        assert open_dataset(tmp_path, skip_bad=True).about.fps == 10


def test_a_phone_video_is_turned_upright(tmp_path):
    frames = np.zeros((2, 32, 48, 3), np.uint8)
    frames[:, :, :16] = 255
    upright = frames_of(write_video(tmp_path / "phone.mp4", frames, rotation=-90))[:]
    # A quarter turn clockwise brings the left edge to the top.
    assert upright.shape == (2, 48, 32, 3)
    assert upright[:, :14].min() > 200 and upright[:, 18:].max() < 50


@pytest.mark.parametrize(
    "script", ["ffconcat version 1.0\nfile real.mp4\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n"]
)
def test_a_playlist_in_disguise_is_not_followed(tmp_path, script):
    write_video(tmp_path / "real.mp4", FRAMES[:2])
    (tmp_path / "list.mp4").write_text(script)
    with pytest.raises(OneiroError, match=r"list\.mp4: .*is not an MP4"):
        frames_of(tmp_path / "list.mp4")


def test_a_title_that_is_not_utf8_changes_nothing(videos, tmp_path):
    content = videos["mpeg4.avi"].read_bytes()
    (tmp_path / "old.avi").write_bytes(content.replace(b"Lavf", "été ".encode("latin-1")))
    assert b"Lavf" in content and len(frames_of(tmp_path / "old.avi")) == 40


def test_a_frame_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MOST_PIXELS", 1000)
    with pytest.raises(OneiroError, match=r"big\.mp4: a frame of 48 × 32"):
        footage.survey(write_video(tmp_path / "big.mp4", FRAMES[:2]))


def test_corrupted_videos_give_frames_or_a_named_error(videos, tmp_path):
    names = itertools.count()

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(["a.mp4", "a.mkv", "mpeg4.avi"]), st.floats(0, 1), st.binary(min_size=1, max_size=4))
    def check(name, where, junk):
        content = bytearray(videos[name].read_bytes())
        place = int(where * len(content))
        content[place : place + len(junk)] = junk
        (file := tmp_path / f"{next(names)}{name}").write_bytes(content)
        try:
            open_dataset(file)[0]
        except OneiroError as error:
            assert file.name in str(error)

    check()

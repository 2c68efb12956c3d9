from pathlib import Path

import av
import numpy as np
import pytest

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data.dataset import open_dataset
from oneiro.data.formats import own, video_writer
from oneiro.data.reading import About
from tests.data.formats.footage_samples import numbered_frames, numbers_of


def convert(*observations, fps=None):
    writer = own.Writer(Path("source"), About("oneiro", fps))
    for each in observations:
        writer.append(Episode(each))
    Path("out").mkdir()
    video_writer.write(open_dataset("source"), Path("out"))
    return sorted(file.relative_to("out").as_posix() for file in Path("out").rglob("*.*"))


def test_each_episode_becomes_a_video_that_browsers_play():
    grey = numbered_frames([4, 8], (9, 11))[..., 0]
    files = convert({"image": numbered_frames([1, 2, 3])}, {"image": grey}, fps=30000 / 1001)
    assert files == ["episode-000000.mp4", "episode-000001.mp4"]
    dataset = open_dataset("out")
    assert [numbers_of(episode.observations["image"]) for episode in dataset] == [[1, 2, 3], [4, 8]]
    assert dataset.about.fps == pytest.approx(30000 / 1001)
    with av.open(f"out/{files[1]}") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.height, codec.width) == ("h264", "yuv420p", 10, 12)
    content = Path("out", files[1]).read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_each_camera_has_a_folder_of_its_own_inside_the_output():
    frames = numbered_frames([1, 2])
    files = convert({"../top": frames, "Top": frames, "state": np.zeros((2, 3))})
    assert files == ["Top_/episode-000000.mp4", "top/episode-000000.mp4"]


def test_a_dataset_without_pictures_is_refused():
    with pytest.raises(OneiroError, match="no pictures to make a video of, only state"):
        convert({"state": np.zeros((2, 3))})

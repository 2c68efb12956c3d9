import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from oneiro.core.errors import OneiroError
from oneiro.data.dataset import open_dataset
from oneiro.data.formats.pictures import decode_picture


def save(file, picture=None, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    (picture or Image.new("RGB", (12, 8))).save(file, **options)
    return file


def encoded(pixels, kind="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def test_subfolders_are_classes(tmp_path):
    for name in ["chat noir/b.PNG", "chat noir/more/a.jpg", "élan/a.webp", "loose.bmp", ".cache/a.png", "élan/._a.png"]:
        save(tmp_path / name)
    dataset = open_dataset(tmp_path)
    assert dataset.about.classes == ("chat noir", "élan")
    assert [episode.label for episode in dataset] == [0, 0, None, 1]
    assert [summary.steps for summary in dataset.summaries()] == [episode.steps for episode in dataset]


def test_labels_mean_the_same_in_every_split(tmp_path):
    for name in ["train/cat/a.png", "train/dog/a.png", "val/dog/a.png"]:
        save(tmp_path / name)
    assert [episode.label for episode in open_dataset(tmp_path)] == [0, 1]
    assert [episode.label for episode in open_dataset(tmp_path, split="val")] == [1]


@pytest.mark.parametrize(
    ("picture", "colour"),
    [
        (Image.new("L", (12, 8), 70), [70, 70, 70]),
        (Image.new("1", (12, 8), 1), [255, 255, 255]),
        (Image.new("RGB", (12, 8), (255, 0, 0)).convert("P"), [255, 0, 0]),
        (Image.new("RGBA", (12, 8), (1, 2, 3, 0)), [255, 255, 255]),
        (Image.fromarray(np.full((8, 12), 100 * 257, np.uint16)), [100, 100, 100]),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, picture, colour):
    image = open_dataset(save(tmp_path / "a.png", picture))[0].observations["image"]
    np.testing.assert_array_equal(image, np.full((1, 8, 12, 3), colour, np.uint8), strict=True)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", ".webp"])
def test_exif_rotation_is_honoured(tmp_path, suffix):
    pixels, exif = np.zeros((16, 32, 3), np.uint8), Image.Exif()
    pixels[:, :16], exif[0x0112] = 255, 6  # A quarter turn clockwise, which brings the left edge to the top.
    (image,) = open_dataset(save(tmp_path / f"a{suffix}", Image.fromarray(pixels), exif=exif))[0].observations["image"]
    assert image.shape == (32, 16, 3)
    assert image[:12].min() > 200 and image[20:].max() < 50


def test_a_cut_off_image_is_named_and_can_be_skipped(tmp_path):
    save(tmp_path / "good.png")
    noise = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    (tmp_path / "bad.png").write_bytes(encoded(noise)[:900])
    with pytest.warns(match=r"skipped 1 of 2.*bad\.png: a picture is cut off"):
        assert len(open_dataset(tmp_path, skip_bad=True)) == 1


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_picture_that_claims_to_be_huge_is_refused(side):
    content = bytearray(encoded(np.zeros((8, 8), np.uint8)))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(OneiroError, match="larger than the limit"):
        decode_picture(bytes(content))


@pytest.mark.parametrize(("shape", "dtype"), [((5, 7), "u1"), ((5, 7), "u2"), ((5, 7, 3), "u1"), ((5, 7, 4), "u1")])
def test_embedded_pictures_keep_their_channels(shape, dtype):
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    np.testing.assert_array_equal(decode_picture(encoded(pixels)), pixels, strict=True)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["PNG", "JPEG"]), st.floats(0, 1), st.binary(max_size=3), st.booleans())
def test_damaged_pictures_raise_no_other_error(kind, where, junk, is_cut):
    content = encoded(np.arange(192, dtype=np.uint8).reshape(8, 8, 3), kind)
    place = int(where * len(content))
    with contextlib.suppress(OneiroError):
        decode_picture(content[:place] + junk + (b"" if is_cut else content[place + len(junk) :]))

"""Write pictures as a video that browsers play, an animated GIF or a still."""

import os
from collections.abc import Iterable
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from oneiro.core.errors import OneiroError

SUFFIXES = (".mp4", ".gif", ".png")
USUAL_RATE = 30
"""Frames a second, for recordings that state none."""


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise OneiroError(
            f"cannot write {path} as a video or a picture", f"name a file that ends in {', '.join(SUFFIXES)}"
        )


def write_frames(path: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Leave the whole file, or whatever was there before."""
    partial = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            (_write_h264 if path.suffix.lower() == ".mp4" else _write_picture)(partial, frames, rate)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OneiroError(f"cannot write {path}: {error.strerror}", "choose another --out") from None


class Encoder:
    """An H.264 file that grows frame by frame. All frames are uint8, and of one size."""

    def __init__(self, path: Path, rate: float, *, is_for_training: bool = False) -> None:
        """A file for training keeps odd sides, which browsers may refuse, and any frame in it is quick to reach."""
        # With its index first, a file plays while it loads.
        self._container = av.open(path.absolute(), "w", "mp4", options={"movflags": "faststart"})
        options = {"crf": "18"} | ({"g": "2", "bf": "0"} if is_for_training else {})
        self._stream = self._container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        self._is_for_training = is_for_training
        self.frames = self.bytes = 0

    def add(self, frame: np.ndarray) -> None:
        frame = as_rgb(frame)
        if not self._is_for_training:  # Browsers need 4:2:0 colour, which needs even sides.
            frame = np.pad(frame, ((0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")
        if not self.frames:
            self._stream.height, self._stream.width = frame.shape[:2]
            self._stream.pix_fmt = pixel_format(*frame.shape[:2])
        self._encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24"))
        self.frames += 1

    def close(self) -> None:
        with self._container:
            if self.frames:
                self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        packets = self._stream.encode(frame)
        self.bytes += sum(packet.size for packet in packets)
        self._container.mux(packets)


def pixel_format(height: int, width: int) -> str:
    return "yuv444p" if height % 2 or width % 2 else "yuv420p"


def as_rgb(frame: np.ndarray) -> np.ndarray:
    """Repeat a grey frame's channel, or drop a fourth."""
    frame = np.atleast_3d(frame)
    return frame.repeat(3, -1) if frame.shape[-1] == 1 else frame[..., :3]


def _write_h264(path: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    with closing(Encoder(path, rate)) as encoder:
        for frame in frames:
            encoder.add(frame)


def _write_picture(path: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    pictures = map(Image.fromarray, frames)
    first, rest = next(pictures), list(pictures)
    first.save(path, save_all=bool(rest), append_images=rest, duration=int(1000 / rate), loop=0)

"""Write pictures as a video that browsers play, an animated GIF or a still."""

import os
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from PIL import Image

from oneiro.core.errors import OneiroError

SUFFIXES = (".mp4", ".gif", ".png")


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise OneiroError(
            f"cannot write {path} as a video or a picture", f"name a file that ends in {', '.join(SUFFIXES)}"
        )


def write_frames(path: Path, frames: Iterable[np.ndarray], rate: int) -> None:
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


def _write_h264(path: Path, frames: Iterable[np.ndarray], rate: int) -> None:
    # Browsers need 4:2:0 colour, which needs even sides. With its index first, a file plays while it loads.
    with av.open(path.absolute(), "w", "mp4", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate, {"crf": "18"}, pix_fmt="yuv420p")
        for index, frame in enumerate(frames):
            even = np.pad(frame, ((0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")
            if not index:
                stream.height, stream.width = even.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        container.mux(stream.encode())


def _write_picture(path: Path, frames: Iterable[np.ndarray], rate: int) -> None:
    pictures = map(Image.fromarray, frames)
    first, rest = next(pictures), list(pictures)
    first.save(path, save_all=bool(rest), append_images=rest, duration=1000 // rate, loop=0)

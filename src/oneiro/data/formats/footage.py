"""Decode ranges of a video's frames, on demand and from any thread."""

import contextlib
import itertools
import threading
import weakref
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from oneiro.core.errors import OneiroError
from oneiro.data.columns import MOST_PIXELS, Column, check_frame
from oneiro.data.formats.containers import require_whole
from oneiro.data.reading import reading

# FFmpeg goes by content, not by name, and would follow a playlist to other files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
_LIMIT = {"max_pixels": str(2 * MOST_PIXELS)}
"""For frames that outgrow the header. It leaves room for FFmpeg's padding."""
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
"""Older releases of PyAV otherwise refuse a video whose title is not UTF-8."""
_ONE_FRAME_A_PACKET = ("h264", "hevc", "av1", "vp9")
_MOST_PAUSED = 8


@dataclass(frozen=True, eq=False)
class Footage:
    """Where the frames of a file's first video stream lie."""

    file: Path
    stamps: np.ndarray
    """When each frame is shown, in ticks."""
    tick: float
    """In seconds."""
    key_frames: np.ndarray
    """The frames at which decoding can begin."""
    is_timed: bool
    """Whether decoded frames carry these stamps. If not, they are counted from the beginning."""
    height: int
    width: int
    quarter_turns: int

    def __len__(self) -> int:
        return len(self.stamps)

    def frames_before(self, seconds: float) -> int:
        return int(np.searchsorted(self.stamps, seconds / self.tick))

    def key_frame(self, frame: int) -> int:
        return int(self.key_frames[np.searchsorted(self.key_frames, frame, "right") - 1])

    def column(self, start: int, stop: int) -> Column:
        """Return these frames as upright RGB."""
        sides = (self.width, self.height) if self.quarter_turns % 2 else (self.height, self.width)
        return Column((stop - start, *sides, 3), np.dtype(np.uint8), _Clip(self, start, stop, (*sides, 3)).read)


def survey(file: Path) -> Footage:
    with reading(file):
        if not file.is_file():
            raise OneiroError("the video is missing", "copy or download it again")
        status = file.stat()
        return _survey(file, (status.st_mtime_ns, status.st_size))


def frame_rate(file: Path) -> float | None:
    with reading(file), _opened(file) as stream:
        return float(stream.average_rate or stream.guessed_rate or 0) or None


@lru_cache(maxsize=32)
def _survey(file: Path, version: tuple[int, int]) -> Footage:
    require_whole(file)
    with _opened(file) as stream:
        first, marks = None, []
        for packet in stream.container.demux(stream):
            if packet.size and not packet.is_discard:
                marks.append((packet.pts, packet.is_keyframe))
            if first is None:
                first = next(iter(packet.decode()), None)
        if first is None:
            raise OneiroError("it holds no frames")
        check_frame(first.height, first.width)
        tick = float(stream.time_base)
        is_plain = stream.codec_context.codec.canonical_name in _ONE_FRAME_A_PACKET and not first.interlaced_frame
        is_plain &= stream.container.format.name != "avi"  # It stores the order of decoding, not that of showing.
        picture = (first.height, first.width, round(first.rotation / 90))
    if is_plain := is_plain and all(stamp is not None for stamp, _ in marks):
        marks.sort()
    if not (is_plain and _rises(marks) and marks[0][0] == first.pts):
        with _opened(file) as stream:
            marks = [(frame.pts, frame.key_frame) for frame in stream.container.decode(stream)]
    if not _rises(marks):
        return Footage(file, np.arange(len(marks)), 1 / (frame_rate(file) or 1), np.zeros(1, int), False, *picture)
    stamps, is_key = np.array(marks, np.int64).T
    return Footage(file, stamps.copy(), tick, np.union1d([0], np.flatnonzero(is_key)), True, *picture)


def _rises(marks: list[tuple[Any, bool]]) -> bool:
    stamps = [stamp for stamp, _ in marks]
    return bool(stamps) and None not in stamps and all(a < b for a, b in itertools.pairwise(stamps))


class _Clip:
    """Decoding on from the last piece saves going back to a key frame, which may be hundreds of frames away.

    A paused decoder is taken out while it is used, so no two threads share one. It closes with the clip's last frame,
    with the clip itself, or to make room for another.
    """

    def __init__(self, footage: Footage, start: int, stop: int, shape: tuple[int, ...]) -> None:
        self._footage, self._start, self._stop, self._shape = footage, start, stop, shape
        self._ticket = object()
        weakref.finalize(self, _take, self._ticket)

    def read(self, start: int, stop: int) -> np.ndarray:
        footage, start, stop = self._footage, self._start + start, self._start + stop
        decoder = _take(self._ticket)
        if decoder is None or not footage.key_frame(start) <= decoder.position <= start:
            decoder = _Decoder(start, _frames_from(footage, start), VideoReformatter())
        position, frames, converter = decoder
        rows = np.empty((stop - start, *self._shape), np.uint8)
        with reading(footage.file), contextlib.ExitStack() as cleanup:
            cleanup.callback(frames.close)
            for row, frame in zip(rows, itertools.islice(frames, start - position, stop - position), strict=True):
                rgb = converter.reformat(frame, footage.width, footage.height, "rgb24").to_ndarray()
                row[:] = np.rot90(rgb, footage.quarter_turns)
            if stop < self._stop:
                cleanup.pop_all()
                _pause(self._ticket, decoder._replace(position=stop))
        return rows


class _Decoder(NamedTuple):
    position: int
    frames: Generator[av.VideoFrame, None, None]
    converter: VideoReformatter


_paused: dict[object, _Decoder] = {}
_lock = threading.RLock()  # A clip may be collected, and so take its decoder, while its thread holds the lock.


def _take(ticket: object) -> _Decoder | None:
    with _lock:
        return _paused.pop(ticket, None)


def _pause(ticket: object, decoder: _Decoder) -> None:
    with _lock:
        _paused[ticket] = decoder
        for oldest in list(_paused)[:-_MOST_PAUSED]:
            _take(oldest)


def _frames_from(footage: Footage, start: int) -> Generator[av.VideoFrame, None, None]:
    """Yield frame `start` and all later ones, or raise an error at the first that is not there."""
    wanted = start
    # A file's index may lead past the key frame that was asked for. Its beginning is always safe.
    for key_frame in dict.fromkeys([footage.key_frame(start), 0]):
        with _opened(footage.file) as stream:
            if key_frame:
                stream.container.seek(int(footage.stamps[key_frame]), stream=stream)
            for count, frame in enumerate(stream.container.decode(stream)):
                stamp = frame.pts if footage.is_timed else count
                if stamp < footage.stamps[wanted]:
                    continue
                if stamp > footage.stamps[wanted] or frame.is_corrupt:
                    break
                yield frame
                if (wanted := wanted + 1) == len(footage):
                    return
        if wanted > start:
            break
    raise OneiroError(f"frame {wanted:,} of {len(footage):,} is damaged")


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        container = av.open(str(file.absolute()), options=_OPTIONS | _LIMIT, **_LENIENT)
    except av.FFmpegError as error:
        if isinstance(error, PermissionError | FileNotFoundError):
            raise
        raise OneiroError("it is cut off, or is not an MP4, QuickTime, Matroska, WebM or AVI video") from None
    with container:
        films = (each for each in container.streams.video if not each.disposition & av.stream.Disposition.attached_pic)
        if (stream := next(films, None)) is None or stream.codec_context is None:
            raise OneiroError("it has no video stream that can be decoded")
        check_frame(stream.height, stream.width)
        stream.codec_context.options = dict(_LIMIT)
        yield stream

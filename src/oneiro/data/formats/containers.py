"""Tell a video file that was cut off from a short one, which FFmpeg does not do."""

import struct
from pathlib import Path
from typing import IO

from oneiro.core.errors import OneiroError

_MATROSKA = b"\x1a\x45\xdf\xa3"


def require_whole(file: Path) -> None:
    """Compare a file's size with the one that its outermost structure states."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        measure = {_MATROSKA: _matroska_end, b"RIFF": _avi_end}.get(stream.read(4), _mp4_end)
        stream.seek(0)
        end = measure(stream, size)
    if end > size:
        raise OneiroError(f"it is cut off after {size:,} of at least {end:,} bytes", "copy or download it again")


def _mp4_end(stream: IO[bytes], size: int) -> int:
    end = 0
    while end + 16 <= size:
        stream.seek(end)
        length, kind, long_length = struct.unpack(">I4sQ", stream.read(16))
        length = long_length if length == 1 else length
        # Some phones append data of their own, which only looks like a box that is too long.
        if length < 8 or (end + length > size and kind not in (b"mdat", b"moov", b"moof")):
            break
        end += length
    return end


def _avi_end(stream: IO[bytes], size: int) -> int:
    end = 0
    while end + 8 <= size:
        stream.seek(end)
        kind, length = struct.unpack("<4sI", stream.read(8))
        if kind != b"RIFF" or length == 2**32 - 1:  # A file that was written to a pipe states no length.
            break
        end += 8 + length
    return end


def _matroska_end(stream: IO[bytes], size: int) -> int:
    end = 0
    for _ in ("header", "segment"):
        stream.seek(end + 4)
        if not (field := stream.read(8)):
            break
        width = 9 - field[0].bit_length()
        unknown = 2 ** (7 * width) - 1
        if (length := int.from_bytes(field[:width]) & unknown) == unknown:
            break
        end += 4 + width + length
    return end

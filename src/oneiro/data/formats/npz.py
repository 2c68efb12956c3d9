"""Read the arrays of a .npz file, the large ones a few rows at a time."""

import math
import struct
import threading
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.data.columns import Column, read_npy
from oneiro.data.reading import reading

_SMALL_BYTES = 2**16
_BLOCK_BYTES = 2**18
_LOCAL_HEADER = struct.Struct("<26xHH")
"""What precedes a zip member: the lengths of its name and of its extra field come last."""


class Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    offset: int


def read_header(stream: IO[bytes], size: int) -> Header:
    """Return what a .npy file of `size` bytes claims, if it is that long."""
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    header = Header(*read(stream), stream.tell())
    if header.dtype.hasobject:
        raise OneiroError("an array holds pickled Python objects, which are never loaded", "save it as plain numbers")
    if min(header.shape, default=0) < 0 or header.offset + math.prod(header.shape) * header.dtype.itemsize != size:
        raise OneiroError(f"an array is cut off or damaged: it claims the shape {header.shape} in {size:,} bytes")
    return header


def keys_of(file: Path) -> set[str]:
    """Return the names of a file's arrays, or none if it is damaged."""
    try:
        with zipfile.ZipFile(file) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")}
    except Exception:  # Whichever reader takes the file names the fault.
        return set()


class Archive:
    """A .npz file for a `with` statement. The columns that it gives outlive that, and hold no file open."""

    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            self._zip = zipfile.ZipFile(file)
        except zipfile.BadZipFile:
            raise OneiroError("it is cut off, or is not a .npz file") from None
        self.keys = [name.removesuffix(".npy") for name in self._zip.namelist() if name.endswith(".npy")]

    def __enter__(self) -> "Archive":
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def array(self, key: str) -> np.ndarray:
        with self._zip.open(info := self._info(key)) as stream:
            read_header(stream, info.file_size)
            stream.seek(0)
            return read_npy(stream)

    def column(self, key: str) -> Any:
        """Return a `Column`, or an array where it is small or cannot be read in order of rows."""
        with self._zip.open(info := self._info(key)) as stream:
            header = read_header(stream, info.file_size)
        is_plain = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if info.file_size < _SMALL_BYTES or header.is_fortran or not header.shape or not is_plain:
            return self.array(key)
        return Column(header.shape, header.dtype, _Rows(self._file, info, header).read)

    def _info(self, key: str) -> zipfile.ZipInfo:
        if key not in self.keys:
            raise OneiroError(f"it lacks {key}")
        return self._zip.getinfo(f"{key}.npy")


class _Rows:
    """Remembers where the last read ended, so that the next does not inflate from the start.

    `zipfile` can do that only with the file held open. The checksum is compared on reaching the end.
    """

    def __init__(self, file: Path, info: zipfile.ZipInfo, header: Header) -> None:
        self._file, self._info, self._header = file, info, header
        self._is_stored = info.compress_type == zipfile.ZIP_STORED
        self._lock = threading.Lock()
        self._rewind()

    def read(self, start: int, stop: int) -> np.ndarray:
        rows = np.empty((stop - start, *self._header.shape[1:]), self._header.dtype)
        first = self._header.offset + start * rows[:1].nbytes
        with reading(self._file), self._lock, self._file.open("rb") as stream:
            try:
                self._fill(stream, first, rows.reshape(-1).view(np.uint8).data)
            except BaseException:
                self._rewind()
                raise
        return rows

    def _rewind(self) -> None:
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._consumed = self._position = 0
        self._checksum: int | None = 0

    def _fill(self, stream: IO[bytes], first: int, target: memoryview) -> None:
        if first < self._position:
            self._rewind()
        if self._is_stored and first > max(self._position, self._header.offset):
            self._consumed, self._position, self._checksum = first, first, None
        stream.seek(self._info.header_offset)
        origin = self._info.header_offset + _LOCAL_HEADER.size
        origin += sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size)))
        while self._position < first:
            self._advance(stream, origin, first - self._position)
        while (done := self._position - first) < len(target):
            block = self._advance(stream, origin, len(target) - done)
            target[done : done + len(block)] = block
        if self._position == self._info.file_size and self._checksum not in (None, self._info.CRC):
            raise OneiroError(f"{self._info.filename} is damaged: its checksum is wrong")

    def _advance(self, stream: IO[bytes], origin: int, most: int) -> bytes:
        stream.seek(origin + self._consumed)
        source = stream.read(min(_BLOCK_BYTES, self._info.compress_size - self._consumed))
        if self._is_stored:
            block = source[:most]
            used = len(block)
        else:
            block = self._inflater.decompress(source, min(most, 16 * _BLOCK_BYTES))
            used = len(source) - len(self._inflater.unconsumed_tail)
        if not block and (not used or self._inflater.eof):
            raise OneiroError(f"{self._info.filename} is cut off")
        self._consumed += used
        self._position += len(block)
        if self._checksum is not None:
            self._checksum = zlib.crc32(block, self._checksum)
        return block

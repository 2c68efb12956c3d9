"""Frames and nothing else, as one long array in an HDF5 or .npy file."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.data.columns import SMALLEST_SIDE, Column, check_frame
from oneiro.data.formats import hdf5, npz
from oneiro.data.formats.concatenated import Concatenated, attempt
from oneiro.data.formats.finding import files_at, warn_of_others
from oneiro.data.formats.frames import CHANNELS, as_frames, frame_shape
from oneiro.data.formats.slicing import window
from oneiro.data.reading import About, DataError, Options, Summary, listing

_SUFFIXES = (*hdf5.SUFFIXES, ".npy")
_COMPANIONS = ("", ".json", ".md", ".txt", ".yaml", ".yml", ".csv")
_USUAL_NAMES = ("frames", "images", "image", "video", "videos", "pixels", "observations", "obs")
_SHAPES = "store frames as N × height × width × channels, or as episodes × time × height × width × channels"
_MOST_EPISODES = 2**24
_SLAB_BYTES = 2**27
_SMALLEST_SLAB = 64


def recognise(path: Path, options: Options) -> Concatenated | None:
    # A folder above Minari's datasets is not a stream, although their files may hold frames.
    files = [file for file in files_at(path, _SUFFIXES) if file == path or file.name.lower() != "main_data.hdf5"]
    slabs = functools.lru_cache(maxsize=1)(hdf5.read)
    found = [(file, attempt(partial(_open, options.episode_length, slabs), file)) for file in files]
    parts = [(file, part) for file, part in found if part is not None]
    if files == [path] and not parts:
        raise OneiroError("it holds no array of frames", _SHAPES)
    if not parts or (all(isinstance(part, DataError) for _, part in parts) and _holds_other_data(path)):
        return None
    reader = Concatenated(About("frame stream"), parts)
    warn_of_others([file for file, part in found if part is None], "arrays of frames")
    return reader


@dataclass(frozen=True)
class _Array:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[..., np.ndarray]
    """As `Column.read`, but of the sub-array at the indices `within`."""


class _Stream:
    """A `Part`: one or more runs of frames, each cut into episodes of `length` frames."""

    def __init__(self, array: _Array, length: int | None) -> None:
        self._array = array
        self._is_nested = _is_nested(array)
        self._runs, self._frames, *self._frame = array.shape if self._is_nested else (1, *array.shape)
        if not self._runs * self._frames:
            raise OneiroError("it is empty")
        check_frame(*(frame_shape(self._frame) or ())[:2])
        self._starts = range(0, self._frames, length or self._frames)
        if (count := self._runs * len(self._starts)) > _MOST_EPISODES:
            raise OneiroError(f"it would give {count:,} episodes, and the limit is {_MOST_EPISODES:,}")

    def __len__(self) -> int:
        return self._runs * len(self._starts)

    def rows(self, index: int) -> str:
        run, start, stop = self._place(index)
        places = [f"episode {run:,}"] * self._is_nested + [f"frames {start:,} to {stop - 1:,}"] * (
            len(self._starts) > 1
        )
        return ", ".join(places)

    def read(self, index: int) -> Episode:
        run, start, stop = self._place(index)
        read = partial(self._array.read, within=(run,) if self._is_nested else ())
        stored = Column((self._frames, *self._frame), self._array.dtype, read)
        return Episode({"image": as_frames(window(stored, start, stop), 1 if stored.dtype.kind in "bf" else 255)})

    def summaries(self) -> list[Summary]:
        return [Summary(stop - start - 1) for _, start, stop in map(self._place, range(len(self)))]

    def _place(self, index: int) -> tuple[int, int, int]:
        run, cut = divmod(index, len(self._starts))
        return run, self._starts[cut], min(self._frames, self._starts[cut] + self._starts.step)


def _open(length: int | None, slabs: Callable[..., np.ndarray], file: Path) -> _Stream | None:
    stored = [_npy_array(file)] if file.suffix.lower() == ".npy" else _hdf5_arrays(file, slabs)
    arrays = [array for array in stored if _may_be_frames(array)]
    arrays = [array for array in arrays if array.name.lower() in _USUAL_NAMES] or arrays
    if len(arrays) > 1:
        names = ", ".join(array.name for array in arrays[:4])
        raise OneiroError(f"{len(arrays):,} of its arrays could be the frames, such as {names}", "name one `frames`")
    if not arrays:
        return None
    if beside := [array.name for array in stored if array is not arrays[0] and array.shape[0] == arrays[0].shape[0]]:
        warn(f"only the frames {arrays[0].name} are read from HDF5 files of no known layout, not {', '.join(beside)}")
    return _Stream(arrays[0], length)


def _may_be_frames(array: _Array) -> bool:
    if array.dtype.kind not in "biuf" or not 3 <= len(array.shape) <= 5:
        return False
    return min(array.shape[-2:]) >= SMALLEST_SIDE or frame_shape(array.shape[1:][-3:]) is not None


def _is_nested(array: _Array) -> bool:
    """Whether the first axis counts episodes."""
    shape, is_picture = array.shape, frame_shape(array.shape[1:][-3:]) is not None
    if len(shape) == 4 and not is_picture:
        readings = f"grey episodes × time, time × grey episodes, or frames of {shape[1]:,} channels"
    elif len(shape) == 5 and shape[1] in CHANNELS[1:] and shape[4] not in CHANNELS and is_picture:
        readings = "episodes × time × channels or episodes × channels × time"
    elif len(shape) == 5 and not is_picture:
        readings = "episodes × channels × time, or no pictures at all"
    else:
        return len(shape) == 5
    raise OneiroError(f"the shape {shape} is ambiguous: it could be {readings}", _SHAPES)


def _npy_array(file: Path) -> _Array:
    with file.open("rb") as stream:
        header = npz.read_header(stream, file.stat().st_size)

    def read(start: int, stop: int, *, within: tuple[int, ...]) -> np.ndarray:
        # Mapped afresh each time, so that pages once read do not count against the process.
        mapped = np.memmap(file, header.dtype, "r", header.offset, header.shape, "F" if header.is_fortran else "C")
        return np.array(mapped[within][start:stop], order="C")

    return _Array(file.stem, header.shape, header.dtype, read)


def _hdf5_arrays(file: Path, slabs: Callable[..., np.ndarray]) -> list[_Array]:
    arrays = []
    with hdf5.open_file(file) as root:
        for name, array in hdf5.arrays(root, ""):
            if 0 < array.ndim < 3:
                arrays.append(_Array(name, array.shape, array.dtype, partial(hdf5.read, file, name)))
            elif array.ndim:
                column = hdf5.column(file, array)
                read = partial(hdf5.read, file, name)
                if array.compression and array.ndim < 5:
                    most = _SLAB_BYTES // max(1, math.prod(column.shape[1:]) * column.dtype.itemsize)
                    if (rows := min(array.chunks[0], most)) >= _SMALLEST_SLAB:
                        read = partial(_read_slabs, partial(slabs, file, name), rows)
                arrays.append(_Array(name, column.shape, column.dtype, read))
    return arrays


def _read_slabs(
    slab: Callable[[int, int], np.ndarray], rows: int, start: int, stop: int, *, within: tuple[int, ...]
) -> np.ndarray:
    """Read whole slabs, of which the last is cached.

    By default h5py compresses a few pixels of thousands of frames together, and each read would inflate them all.
    """
    firsts = range(start - start % rows, stop, rows)
    return np.concatenate([slab(first, first + rows)[max(0, start - first) : stop - first] for first in firsts])


def _holds_other_data(path: Path) -> bool:
    return any(file.suffix.lower() not in (*_SUFFIXES, *_COMPANIONS) for file in listing(path, deep=True))

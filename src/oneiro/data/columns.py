"""Arrays that are read a few rows at a time, and the sizes beyond which nothing is allocated."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from oneiro.core.errors import OneiroError

MOST_BYTES = 2**31
MOST_PIXELS = 2**26
_PIECE_BYTES = 2**23
SMALLEST_SIDE = 8


@dataclass(frozen=True)
class Column:
    """Rows that are decoded on demand. A NumPy array, mapped or not, serves wherever one is expected."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int], np.ndarray]
    """From a start and a stop, with 0 ≤ start < stop ≤ length, to those rows."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        shape = (max(0, stop - start), *self.shape[1:])
        check_size(shape, self.dtype)
        array = self.read(start, stop) if shape[0] else np.zeros(shape, self.dtype)
        if array.shape != shape:
            raise OneiroError(f"rows {start} to {stop} have the shape {array.shape}, where {shape} was promised")
        return array


def pieces(column: Any) -> Iterator[np.ndarray]:
    """Yield all rows in order, a few megabytes at a time."""
    rows = piece_rows(column)
    return (column[start : start + rows] for start in range(0, len(column), rows))


def piece_rows(column: Any) -> int:
    return max(1, _PIECE_BYTES // max(1, math.prod(column.shape[1:]) * column.dtype.itemsize))


def is_image(column: Any) -> bool:
    """Whether the rows are uint8 pictures: grey, or with channels last."""
    shape = column.shape[1:]
    has_form = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
    return column.dtype == np.uint8 and has_form and min(shape[:2]) >= SMALLEST_SIDE


def check_size(shape: Sequence[int], dtype: Any) -> None:
    """Call this with what a file claims, before allocating it."""
    if (size := math.prod(map(int, shape)) * np.dtype(dtype).itemsize) > MOST_BYTES:
        raise OneiroError(
            f"an array of shape {tuple(shape)} would take {size / 2**30:,.1f} GiB, and the limit is 2 GiB",
            "cut the recording into shorter episodes, or read rows through dataset.lazy(index)",
        )


def check_frame(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise OneiroError(
            f"a frame of {width:,} × {height:,} pixels is larger than the limit of 8,192 × 8,192", "scale it down"
        )


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """Return the shape and dtype that an open .npy file claims."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise OneiroError("an array holds pickled Python objects, which are never loaded", "save it as plain numbers")
    return shape, dtype


def read_npy(file: IO[bytes]) -> np.ndarray:
    """Read a .npy file, or a member of a .npz, once its size is known to be within the limit."""
    check_size(*npy_header(file))
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)

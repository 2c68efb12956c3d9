"""Bring arrays of frames to uint8 with the channels last."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.data.columns import SMALLEST_SIDE, Column, check_frame

CHANNELS = (1, 3, 4)
_OVERSHOOT = 0.01
"""How far, as a share of white, interpolation may have pushed a pixel out of range."""


def frame_shape(stored: Sequence[int]) -> tuple[int, ...] | None:
    """Return the shape of one frame with its channels last, or None if it is no picture."""
    if len(stored) == 3 and stored[2] not in CHANNELS:
        stored = (*stored[1:], stored[0])
    has_form = len(stored) == 2 or (len(stored) == 3 and stored[2] in CHANNELS)
    return tuple(stored) if has_form and min(stored[:2]) >= SMALLEST_SIDE else None


def as_frames(column: Any, white: int) -> Column:
    """Convert a column whose rows `frame_shape` accepts, and whose values run from 0 to `white`."""
    shape = frame_shape(column.shape[1:])
    assert shape is not None
    check_frame(*shape[:2])

    def read(start: int, stop: int) -> np.ndarray:
        rows = column[start:stop]
        if rows.dtype != np.uint8:
            low, high = rows.min(), rows.max()
            if not -_OVERSHOOT * white <= low <= high <= (1 + _OVERSHOOT) * white:
                raise OneiroError(
                    f"its {rows.dtype} pixels run from {float(low):g} to {float(high):g}, outside 0 to {white}",
                    "store frames as uint8, or as floats from 0 to 1",
                )
            rows = np.rint(rows.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)
        return rows if rows.shape[1:] == shape else np.ascontiguousarray(np.moveaxis(rows, 1, -1))

    return Column((len(column), *shape), np.dtype(np.uint8), read)

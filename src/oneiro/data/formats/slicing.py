"""Cut and join columns without reading them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.data.columns import Column


def window(column: Any, first: int, end: int) -> Column:
    """Return the rows from `first` up to `end`, which the column must have."""
    shape = (end - first, *column.shape[1:])
    return Column(shape, column.dtype, lambda start, stop: column[first + start : first + stop])


def joined(columns: Sequence[Any]) -> Column:
    """Return the rows of each column in turn."""
    if len(forms := {tuple(column.shape[1:]) for column in columns}) > 1:
        raise OneiroError(f"the rows of one array have different shapes: {' and '.join(map(str, sorted(forms)))}")
    dtype = columns[0].dtype

    def read(start: int, stop: int) -> np.ndarray:
        parts = []
        for column in columns:
            if start < len(column) and stop > 0:
                parts.append(column[max(0, start) : stop])
            start, stop = start - len(column), stop - len(column)
        return np.concatenate(parts, dtype=dtype)

    return Column((sum(map(len, columns)), *forms.pop()), dtype, read)


def per_step(name: str, column: Any) -> np.ndarray:
    """Read rewards or flags, which some writers store with a second axis of length 1."""
    if column.shape[1:] not in ((), (1,)) or not column.shape or column.dtype.kind not in "biuf":
        raise OneiroError(f"{name} is {column.dtype} of shape {column.shape}, not one number a step")
    return column[:].reshape(-1)

"""Read an episode's rows from Parquet files that it may share with thousands of others."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.extras import import_extra
from oneiro.data.columns import check_size


@dataclass(frozen=True, eq=False)
class _Layout:
    file: Path
    metadata: Any
    names: list[str]
    group_starts: np.ndarray
    episodes: np.ndarray
    """The `episode_index` of each run of rows."""
    episode_starts: np.ndarray


class Tables:
    """Remembers the last few footers and row groups. Those never change, so threads may share them."""

    def __init__(self, cameras: int) -> None:
        self._layout = lru_cache(maxsize=16)(_read_layout)
        self._group = lru_cache(maxsize=2 + cameras)(_read_group)

    def find(self, file: Path, episode: int | None) -> range:
        """Return the rows of one episode, or with None all rows."""
        layout = self._layout(file)
        if episode is None:
            return range(layout.group_starts[-1])
        runs = np.flatnonzero(layout.episodes == episode)
        if len(runs) > 1:
            raise OneiroError(f"the rows of episode {episode} do not follow one another")
        return range(*layout.episode_starts[runs[0] : runs[0] + 2]) if len(runs) else range(0)

    def read(self, file: Path, names: Sequence[str], rows: range) -> dict[str, Any]:
        """Return Arrow arrays by name."""
        layout = self._layout(file)
        if missing := [name for name in names if name not in layout.names]:
            raise OneiroError(f"it lacks the column {missing[0]}, which meta/info.json lists")
        starts, parts = layout.group_starts, []
        for group in range(np.searchsorted(starts, rows.start, "right") - 1, np.searchsorted(starts, rows.stop)):
            table = self._group(layout, group, tuple(names))
            parts.append(table[max(0, rows.start - starts[group]) : rows.stop - starts[group]])
        table = import_extra("pyarrow", "data").concat_tables(parts)
        return {name: table[name].combine_chunks() for name in names}


def read_columns(file: Path, names: Sequence[str]) -> dict[str, list[Any]]:
    """Return those of the columns that the file has."""
    with _opened(file) as parquet:
        present = set(parquet.schema_arrow.names)
        return _read(parquet, range(parquet.num_row_groups), [name for name in names if name in present]).to_pydict()


def numbers(name: str, array: Any, shape: Sequence[int]) -> np.ndarray:
    """Return a column of numbers, or of nested lists of them, with rows of this shape."""
    rows, array = len(array), getattr(array, "storage", array)
    while not array.null_count and hasattr(array, "value_lengths"):
        if len(array.value_lengths().unique()) > 1:
            raise OneiroError(f"the rows of {name} differ in length")
        array = array.flatten()
    if array.null_count:
        raise OneiroError(f"{name} has empty cells")
    if len(array) != rows * math.prod(shape):
        raise OneiroError(f"{name} has {len(array) // rows} values a row, but meta/info.json states {list(shape)}")
    return np.array(array.to_numpy(zero_copy_only=False)).reshape(rows, *shape)


def _read_layout(file: Path) -> _Layout:
    with _opened(file) as parquet:
        metadata, names, groups = parquet.metadata, parquet.schema_arrow.names, range(parquet.num_row_groups)
        if "episode_index" not in names:
            raise OneiroError("it lacks the column episode_index")
        episodes = _read(parquet, groups, ["episode_index"])["episode_index"].to_numpy()
    starts = np.flatnonzero(np.diff(episodes, prepend=-1))
    group_starts = np.cumsum([0, *(metadata.row_group(group).num_rows for group in groups)])
    return _Layout(file, metadata, names, group_starts, episodes[starts], np.append(starts, len(episodes)))


def _read_group(layout: _Layout, group: int, names: Sequence[str]) -> Any:
    with _opened(layout.file, layout.metadata) as parquet:
        return _read(parquet, [group], names)


def _read(parquet: Any, groups: Sequence[int], names: Sequence[str]) -> Any:
    metadata, prefixes = parquet.metadata, tuple(f"{name}." for name in names)
    leaves = [
        leaf for leaf in range(metadata.num_columns) if f"{parquet.schema.column(leaf).path}.".startswith(prefixes)
    ]
    chunks = (metadata.row_group(group).column(leaf) for group in groups for leaf in leaves)
    # Repeated values take next to no room in the file, so their number counts too.
    check_size([sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)], np.uint8)
    return parquet.read_row_groups(groups, columns=list(names), use_threads=False)


@contextlib.contextmanager
def _opened(file: Path, metadata: Any = None) -> Iterator[Any]:
    arrow, parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
    if not file.is_file():
        raise OneiroError("the file is missing", "copy or download it again")
    with arrow.OSFile(str(file)) as stream:
        yield parquet.ParquetFile(stream, metadata=metadata)

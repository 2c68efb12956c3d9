"""Minari's HDF5 container: one file, with a group for each episode."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.data.columns import Column
from oneiro.data.formats import hdf5
from oneiro.data.formats.slicing import per_step
from oneiro.data.reading import Summary, reading

_GROUP = re.compile(rb"episode_(0|[1-9][0-9]*)")
_SMALL_BYTES = 2**16


class Hdf5:
    """A `Container`."""

    kind = "HDF5"

    def __init__(self, file: Path) -> None:
        self._file = file
        names: list[bytes] = []
        with reading(file), hdf5.open_file(file) as root:
            root.id.links.iterate(names.append)
            self.attributes = dict(root.attrs)
        self.numbers = {int(match[1]) for name in names if (match := _GROUP.fullmatch(name))}

    def name(self, number: int) -> str:
        return f"{self._file} (episode_{number})"

    def read(self, number: int) -> tuple[dict[str, Any], dict[str, Any]]:
        with hdf5.open_file(self._file) as root:
            group = hdf5.member(root, f"episode_{number}")
            columns: dict[str, Any] = {
                name: per_step(name, hdf5.open_column(hdf5.member(group, name)))
                for name in ("rewards", "terminations", "truncations")
            }
            for part in ("observations", "actions"):
                for path, array in hdf5.arrays(group, part):
                    columns[re.sub(r"/_index_([0-9]+)(?=/|$)", r"/\1", path)] = self._column(array)
            wanted = ("total_steps", "seed", "instruction", "final_observation_repeated")
            return columns, {name: group.attrs[name] for name in wanted if name in group.attrs}

    def summaries(self) -> list[Summary]:
        # h5py's groups and attributes take several times as long as the calls beneath them.
        h5py, steps, total = hdf5.library(), np.empty((), np.int64), np.empty((), np.float64)
        as_integer, as_float = h5py.h5t.NATIVE_INT64, h5py.h5t.NATIVE_DOUBLE
        summaries = []
        with hdf5.open_file(self._file) as root:
            links, location = root.id.links, root.id
            for number in sorted(self.numbers):
                if links.get_info(name := b"episode_%d" % number).type == h5py.h5l.TYPE_HARD:
                    group = h5py.h5g.open(location, name)
                else:
                    group = hdf5.member(root, name.decode()).id
                h5py.h5a.open(group, b"total_steps").read(steps, as_integer)
                if has_total := h5py.h5a.exists(group, b"rewards_sum"):
                    h5py.h5a.open(group, b"rewards_sum").read(total, as_float)
                summaries.append(Summary(int(steps), float(total) if has_total else None))
        return summaries

    def _column(self, array: Any) -> Any:
        column = hdf5.column(self._file, array)
        if hdf5.library().check_string_dtype(array.dtype):
            return Column(column.shape, np.dtype(str), column.read)
        return array[()] if array.nbytes < _SMALL_BYTES and not array.dtype.hasobject else column

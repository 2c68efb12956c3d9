"""Minari's Arrow and Parquet containers: a folder for each episode, whose table ends in a row of filler."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.extras import import_extra
from oneiro.data.columns import Column, check_size
from oneiro.data.formats.finding import file_named
from oneiro.data.formats.manifests import read_json
from oneiro.data.formats.slicing import per_step
from oneiro.data.reading import Summary, listing, reading

_PER_STEP = ("rewards", "terminations", "truncations")
_COLUMNS = ("observations", "actions", *_PER_STEP)
_MOST_SUMMARY_BYTES = 2**16


class Arrow:
    """A `Container`."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self._arrow = import_extra("pyarrow", "data")
        self._folder, self._suffix = folder, suffix
        self.kind = suffix[1:].title()
        self.numbers = {int(entry.name) for entry in folder.iterdir() if re.fullmatch("0|[1-9][0-9]*", entry.name)}

    def name(self, number: int) -> str:
        return str(self._folder / str(number) / f"part-0{self._suffix}")

    def read(self, number: int) -> tuple[dict[str, Any], dict[str, Any]]:
        folder = self._folder / str(number)
        if not (files := listing(folder, [self._suffix])):
            raise OneiroError("the file is missing")
        table = self._arrow.concat_tables(map(self._table, files))
        columns: dict[str, Any] = {}
        for name in _COLUMNS:
            stored = table[name] if name == "observations" else table[name][: max(0, len(table) - 1)]
            columns |= self._leaves(name, stored)
        columns |= {name: per_step(name, columns[name]) for name in _PER_STEP}
        details = file_named(folder, "metadata.json")
        return columns, read_json(details) if details else {}

    def summaries(self) -> list[Summary]:
        summaries = []
        for number in sorted(self.numbers):
            # Making a Path for each would take as long as the reading.
            with open(f"{self._folder}{os.sep}{number}{os.sep}metadata.json", "rb", buffering=0) as file:  # noqa: PTH123
                details = json.loads(file.read(_MOST_SUMMARY_BYTES))
            total = details.get("rewards_sum")
            summaries.append(Summary(int(details["total_steps"]), None if total is None else float(total)))
        return summaries

    def _table(self, file: Path) -> Any:
        with reading(file):
            table = self._parquet_table(file) if self._suffix == ".parquet" else self._mapped_table(file)
            table.validate(full=True)  # Arrow trusts a file's offsets, and a wrong one would crash the process.
            return table

    def _parquet_table(self, file: Path) -> Any:
        with import_extra("pyarrow.parquet", "data").ParquetFile(file) as parquet:
            _require_columns(parquet.schema_arrow.names)
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            check_size([sum(group.total_byte_size for group in groups)], np.uint8)
            check_size([parquet.metadata.num_rows, self._row_bytes(parquet.schema_arrow)], np.uint8)
            return parquet.read(list(_COLUMNS), use_threads=False)

    def _mapped_table(self, file: Path) -> Any:
        ipc = self._arrow.ipc
        with self._arrow.memory_map(str(file)) as source:
            schema = ipc.open_file(source).schema
            _require_columns(schema.names)

            def read(*names: str) -> Any:
                fields = sorted(map(schema.names.index, names))
                options = ipc.IpcReadOptions(included_fields=fields, use_threads=False)
                return ipc.open_file(source, options=options).read_all()

            shape = len(read("terminations")), self._row_bytes(schema)
            if shape[0] * shape[1] > source.size():  # It is compressed, so it will be allocated and not mapped.
                check_size(shape, np.uint8)
            return read(*_COLUMNS)

    def _row_bytes(self, schema: Any) -> int:
        def size(kind: Any) -> int:
            if self._arrow.types.is_struct(kind):
                return sum(size(field.type) for field in kind)
            if self._arrow.types.is_fixed_size_list(kind):
                return kind.list_size * size(kind.value_type)
            return kind.bit_width // 8 if self._arrow.types.is_primitive(kind) else 0

        return sum(size(schema.field(name).type) for name in _COLUMNS)

    def _leaves(self, path: str, stored: Any) -> Iterator[tuple[str, Column]]:
        types, kind = self._arrow.types, stored.type
        if types.is_struct(kind):
            for field, part in zip(kind, stored.flatten(), strict=True):
                yield from self._leaves(f"{path}/{field.name}", part)
        elif types.is_string(kind) or types.is_large_string(kind):
            yield path, Column((len(stored),), np.dtype(str), partial(_read_objects, stored))
        elif types.is_binary(kind) or types.is_large_binary(kind):
            yield path, Column((len(stored),), np.dtype(object), partial(_read_objects, stored))
        else:
            is_list = types.is_fixed_size_list(kind)
            number = kind.value_type if is_list else kind
            if not (types.is_integer(number) or types.is_floating(number) or types.is_boolean(number)):
                raise OneiroError(f"{path} has the type {kind}, which Minari does not write")
            row = (kind.list_size,) if is_list else ()
            dtype = self._arrow.nulls(0, number).to_numpy(zero_copy_only=False).dtype
            yield path, Column((len(stored), *row), dtype, partial(_read_numbers, path, stored, row))


def _require_columns(names: list[str]) -> None:
    if missing := [name for name in _COLUMNS if name not in names]:
        raise OneiroError(f"it lacks the column {missing[0]}")


def _read_objects(stored: Any, start: int, stop: int) -> np.ndarray:
    return np.array(stored[start:stop].to_pylist(), object)


def _read_numbers(path: str, stored: Any, row: tuple[int, ...], start: int, stop: int) -> np.ndarray:
    rows = stored[start:stop].combine_chunks()
    values = rows.flatten() if row else rows
    if rows.null_count or values.null_count:
        raise OneiroError(f"{path} has missing values")
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(stop - start, *row)

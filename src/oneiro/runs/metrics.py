"""`metrics.jsonl`: one JSON object a line."""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import from_json


class MetricsLog:
    def __init__(self, run: Path, size: int) -> None:
        """Open the log, dropping what was written after a checkpoint that saw `size` bytes of it."""
        self._file = (run / "metrics.jsonl").open("ab")
        self.size = self._file.truncate(min(size, self._file.tell()))

    def append(self, row: dict[str, Any]) -> None:
        self.size += self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()  # Unlike an unbuffered write, this fails if the disk takes only part of the row.

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Return every whole row; a run that is training, or was killed, may end in half a line."""
    with contextlib.suppress(FileNotFoundError), (run / "metrics.jsonl").open("rb") as file:
        return parse_rows(file)
    return []


def parse_rows(lines: Iterable[bytes]) -> list[dict[str, Any]]:
    rows = []
    for line in lines:
        try:
            row = from_json(line)  # Five times as fast as the standard library.
        except ValueError:
            continue
        if isinstance(row, dict) and isinstance(row.get("step"), int):
            rows.append(row)
    return rows


def series(rows: list[dict[str, Any]], name: str) -> tuple[list[int], list[float]]:
    """Return the steps at which a metric was logged, and its values."""
    rows = [row for row in rows if isinstance(row.get(name), int | float)]
    return [row["step"] for row in rows], [row[name] for row in rows]

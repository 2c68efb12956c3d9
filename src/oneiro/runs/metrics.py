"""`metrics.jsonl`: one JSON object a line."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any


class MetricsLog:
    def __init__(self, run: Path, size: int) -> None:
        """Open the log, dropping what was written after a checkpoint that saw `size` bytes of it."""
        self._file = (run / "metrics.jsonl").open("ab", buffering=0)
        self.size = self._file.truncate(min(size, self._file.tell()))

    def append(self, row: dict[str, Any]) -> None:
        self.size += self._file.write(json.dumps(row).encode() + b"\n")

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Return every whole row; a run that is training, or was killed, may end in half a line."""
    rows = []
    with contextlib.suppress(FileNotFoundError), (run / "metrics.jsonl").open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                rows.append(json.loads(line))
    return rows


def series(rows: list[dict[str, Any]], name: str) -> tuple[list[int], list[float]]:
    """Return the steps at which a metric was logged, and its values."""
    return [row["step"] for row in rows if name in row], [row[name] for row in rows if name in row]

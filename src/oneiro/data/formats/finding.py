"""Find a layout's files, whatever the case of their names."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oneiro.core.errors import OneiroError, warn
from oneiro.data.reading import listing, reading

MOST_JSON_BYTES = 2**28


def files_at(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the file itself, or a folder's files at any depth, that end in one of these lower-case suffixes."""
    if path.is_dir():
        return listing(path, suffixes, deep=True)
    return [path] if path.suffix.lower() in suffixes else []


def file_named(folder: Path, name: str) -> Path | None:
    """Return the file in a folder with this lower-case name."""
    if (exact := folder / name).is_file():
        return exact
    return next((file for file in listing(folder, [name]) if file.name.lower() == name), None)


def read_json(file: Path) -> dict[str, Any]:
    with reading(file):
        if file.stat().st_size > MOST_JSON_BYTES:
            raise OneiroError("it is larger than the limit of 256 MiB for metadata")
        try:
            values = json.loads(file.read_bytes())
        except ValueError as error:
            raise OneiroError(f"it is not valid JSON: {error}") from None
        if not isinstance(values, dict):
            raise OneiroError("it is not a JSON object")
        return values


def warn_of_others(others: Sequence[Path], wanted: str) -> None:
    if others:
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        warn(f"left out {others[0]}{more}: only {wanted} are read from this folder")

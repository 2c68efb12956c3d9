"""Find a layout's files, whatever the case of their names."""

from collections.abc import Sequence
from pathlib import Path

from oneiro.core.errors import warn
from oneiro.data.reading import listing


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


def warn_of_others(others: Sequence[Path], wanted: str) -> None:
    if others:
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        warn(f"left out {others[0]}{more}: only {wanted} are read from this folder")

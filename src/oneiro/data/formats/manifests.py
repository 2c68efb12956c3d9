"""Read what a dataset says about itself: its JSON files, its path templates and its splits."""

import json
import re
import string
from collections.abc import Collection
from pathlib import Path
from typing import Any

from oneiro.core.errors import OneiroError, suggest
from oneiro.data.reading import reading

MOST_JSON_BYTES = 2**28
SPLITS = {"train", "val", "valid", "validation", "test"}


def read_text(file: Path) -> str:
    with reading(file):
        if file.stat().st_size > MOST_JSON_BYTES:
            raise OneiroError("it is larger than the limit of 256 MiB for metadata")
        return file.read_text("utf-8-sig")


def read_json(file: Path) -> dict[str, Any]:
    with reading(file):
        try:
            values = json.loads(read_text(file))
        except ValueError as error:
            raise OneiroError(f"it is not valid JSON: {error}") from None
        if not isinstance(values, dict):
            raise OneiroError("it is not a JSON object")
        return values


def read_json_lines(file: Path) -> list[Any]:
    values = []
    # Not `splitlines`, which also splits at characters that may stand inside a JSON string.
    for number, line in enumerate(read_text(file).split("\n"), 1):
        try:
            if line.strip():
                values.append(json.loads(line))
        except ValueError as error:
            with reading(file):
                raise OneiroError(f"line {number:,} is cut off or is not JSON") from error
    return values


def fill(template: str, **fields: int | str) -> str:
    """Like `str.format`, but a template can neither reach attributes nor ask for a huge width."""
    for _, name, style, conversion in string.Formatter().parse(template):
        if name is not None and (name not in fields or conversion or not re.fullmatch(r"[0-9]{0,3}d?", style or "")):
            raise OneiroError(
                f"the path template {template} cannot be filled",
                f"it may hold only the fields {', '.join(fields)}, each with at most a width such as :03d",
            )
    return template.format(**fields)


def choose_splits(names: Collection[str], wanted: str | None) -> list[str]:
    """Return the split that was asked for, else `train`, else all."""
    if wanted is None:
        return ["train"] if "train" in names else list(names)
    if wanted not in names:
        fix = suggest(wanted, names) if names else "it has no splits, so leave that setting out"
        raise OneiroError(f"it has no split {wanted}", fix)
    return [wanted]

"""Writes that survive a crash, and versioned JSON."""

import json
import os
from pathlib import Path
from typing import Any

from oneiro.core.errors import OneiroError

FORMAT = 1
"""The version of a run's folder: run.json, evidence.json and every checkpoint's manifest carry it."""


class NewerFormat(OneiroError):
    """Unlike damage, this is no reason to fall back to an older file."""


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, content: str) -> None:
    """Leave either the old file or the whole new one."""
    partial = path.with_name(f".{path.name}.partial")
    write_durably(partial, content.encode())
    partial.replace(path)


def to_json(values: dict[str, Any]) -> str:
    """Stamp the format and put each key, or each record of a list, on a line of its own."""

    def text(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        return json.dumps(value)

    lines = [f"  {json.dumps(key)}: {text(value)}" for key, value in ({"format": FORMAT} | values).items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read_json(path: Path, *required: str) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
        if values["format"] > FORMAT:
            raise NewerFormat(f"{path} has format {values['format']}, and this oneiro reads {FORMAT}", "upgrade oneiro")
        for key in required:
            values[key]
    except (OSError, ValueError, KeyError, TypeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", error)
        raise OneiroError(f"{path} cannot be read: {reason}", "restore it from a copy") from None
    return values

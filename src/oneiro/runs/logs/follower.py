"""The process that passes a run's rows and media on to one log. It never imports JAX."""

import contextlib
import json
import os
import re
import secrets
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import filelock

from oneiro.runs.metrics import parse_rows
from oneiro.runs.storage import read_json, to_json, write_atomically

FOLDER = "logs"
SYSTEM = f"{FOLDER}/system.jsonl"
_METRICS = "metrics.jsonl"
_MEDIA = re.compile(r"(\w+)-(\d{9,})\.(mp4|png)")
_SECONDS_BETWEEN_LOOKS = 2


class Sink(Protocol):
    """A log. Each is the class `Log` of a module here, made from the run's path, its settings and a `Position`."""

    def scalars(self, step: int, values: dict[str, float]) -> None: ...

    def media(self, step: int, name: str, file: Path) -> None: ...

    def flush(self) -> None: ...

    def close(self, status: str) -> None: ...


@dataclass
class Position:
    """What a log already has. A resume makes its rows again, exactly, and they are not sent twice."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    sent: dict[str, int] = field(default_factory=dict)
    """The last step of each file of rows, and of each kind of media."""


class _Entry(NamedTuple):
    step: int
    stream: str
    content: dict[str, Any] | Path


class _Reader:
    def __init__(self, run: Path) -> None:
        self._run, self._offsets = run, {SYSTEM: 0, _METRICS: 0}

    def entries(self) -> Iterator[_Entry]:
        """Yield all media, and the rows that are new. Metrics are read last, so that nothing else is ahead of them."""
        for file in sorted((self._run / "media").glob("*")):
            if match := _MEDIA.fullmatch(file.name):
                yield _Entry(int(match[2]), match[1], file)
        for name, offset in self._offsets.items():
            with contextlib.suppress(FileNotFoundError), (self._run / name).open("rb") as rows:
                rows.seek(offset)
                whole, newline, _ = rows.read().rpartition(b"\n")
                self._offsets[name] += len(whole + newline)
                yield from (_Entry(row["step"], name, row) for row in parse_rows(whole.splitlines()))


def follow(name: str, run: Path, settings: dict[str, Any], ended: threading.Event) -> None:
    stored, position, reader = run / FOLDER / f"{name}.json", Position(), _Reader(run)
    if stored.exists():
        values = read_json(stored, Position, f"delete it and the {name} log, which then starts again")
        position = Position(values["id"], values["sent"])
    # Steps that a resume repeats are in the log already, and their second measurement is of no use.
    position.sent[SYSTEM] = max(position.sent.get(SYSTEM, -1), position.sent.get(_METRICS, -1))
    write_atomically(stored, to_json(asdict(position)))
    sink: Sink = import_module(f"oneiro.runs.logs.{name}_log").Log(run, settings, position)
    while True:
        is_last, before = ended.is_set(), dict(position.sent)
        for step, stream, content in sorted(reader.entries(), key=lambda entry: entry.step):
            if step <= position.sent.get(stream, -1):
                continue
            if isinstance(content, Path):
                sink.media(step, stream, content)
            else:
                sink.scalars(step, {k: v for k, v in content.items() if k != "step" and isinstance(v, int | float)})
            position.sent[stream] = step
        if position.sent != before:
            sink.flush()
            write_atomically(stored, to_json(asdict(position)))
        if is_last:
            return sink.close(_info(run)["status"])
        ended.wait(_SECONDS_BETWEEN_LOOKS)


def _info(run: Path) -> dict[str, Any]:
    return json.loads((run / "run.json").read_bytes())


def _await_the_end(ended: threading.Event, patience: float) -> None:
    """Even if the trainer is killed and the log hangs, nothing of this process's group stays."""
    os.read(0, 1)
    ended.set()
    time.sleep(patience + 1)
    os.killpg(0, signal.SIGKILL)


def main(name: str, run: Path) -> None:
    info, ended = _info(run), threading.Event()
    settings = info["fixed_settings"] | info["free_settings"]
    threading.Thread(target=_await_the_end, args=(ended, settings["trainer.log_timeout"]), daemon=True).start()
    with filelock.FileLock(run / FOLDER / f".{name}.lock"):  # The follower of a killed run may still be finishing.
        follow(name, run, settings, ended)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

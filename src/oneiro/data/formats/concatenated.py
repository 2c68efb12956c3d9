"""Number the episodes of files that each hold several."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from oneiro.core.episode import Episode
from oneiro.data.reading import About, DataError, Summary, reading

_Opened = TypeVar("_Opened")


class Part(Protocol):
    """One file's episodes."""

    def __len__(self) -> int: ...

    def rows(self, index: int) -> str:
        """Say where in the file an episode lies, or nothing if it is the whole file."""

    def read(self, index: int) -> Episode: ...

    def summaries(self) -> list[Summary]: ...


def attempt(open_part: Callable[[Path], _Opened], file: Path) -> _Opened | DataError:
    try:
        with reading(file):
            return open_part(file)
    except DataError as fault:
        return fault


class Concatenated:
    """A `Reader`. A file that could not be opened counts as one bad episode, so that it can be skipped."""

    def __init__(self, about: About, parts: Sequence[tuple[Path, Part | DataError]]) -> None:
        if all(isinstance(part, DataError) for _, part in parts):
            raise DataError(str(parts[0][1]))
        self.about, self._parts = about, parts
        counts = (1 if isinstance(part, DataError) else len(part) for _, part in parts)
        self._firsts = [0, *itertools.accumulate(counts)]

    def __len__(self) -> int:
        return self._firsts[-1]

    def name(self, index: int) -> str:
        file, part, place = self._locate(index)
        rows = "" if isinstance(part, DataError) else part.rows(place)
        return f"{file} ({rows})" if rows else str(file)

    def read(self, index: int) -> Episode:
        _, part, place = self._locate(index)
        if isinstance(part, DataError):
            raise DataError(str(part))
        return part.read(place)

    def summaries(self) -> list[Summary] | None:
        summaries = []
        for file, part in self._parts:
            if isinstance(part, DataError):
                return None  # Reading episode by episode names the fault, or skips it.
            try:
                with reading(file):
                    summaries += part.summaries()
            except DataError:
                return None
        return summaries

    def _locate(self, index: int) -> tuple[Path, Part | DataError, int]:
        number = bisect.bisect_right(self._firsts, index) - 1
        return *self._parts[number], index - self._firsts[number]

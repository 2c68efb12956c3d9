"""DreamerV3's replay: chains of chunks, one for each environment, in which episodes begin and end anywhere."""

import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data.formats.dreamer_rows import Rows, read_rows
from oneiro.data.formats.npz import Archive
from oneiro.data.formats.slicing import joined, per_step, window
from oneiro.data.reading import About, DataError, reading

CHUNK_NAME = re.compile(r"[^-]+-(?P<id>[0-9A-Za-z]{22})-(?P<successor>[0-9A-Za-z]{22})-(?P<rows>[0-9]+)")
_CHUNKS_KEPT = 4


class _Span(NamedTuple):
    file: Path
    start: int
    stop: int
    fault: str | None = None


class Chunks:
    """A `Reader`. A row holds an observation, the reward for arriving there and the action taken from there."""

    about = About("DreamerV3 chunks")

    def __init__(self, files: list[Path]) -> None:
        episodes = (spans for chain in _chains(files) for spans in _cut(chain))
        # A lone row, where a chain begins or ends, holds no step.
        self._episodes = [spans for spans in episodes if spans[0].fault or sum(s.stop - s.start for s in spans) > 1]
        # The next episode of a chunk then goes on inflating where the one before stopped.
        self._rows = functools.lru_cache(_CHUNKS_KEPT)(read_rows)

    def __len__(self) -> int:
        return len(self._episodes)

    def name(self, index: int) -> str:
        first = self._episodes[index][0]
        return str(first.file) if first.fault else f"{first.file} (from row {first.start:,})"

    def read(self, index: int) -> Episode:
        spans = self._episodes[index]
        if spans[0].fault:
            raise DataError(spans[0].fault)
        chunks: list[Rows] = []
        for span in spans:
            with reading(span.file):
                chunks.append(self._rows(span.file))
                if chunks[-1].observations.keys() != chunks[0].observations.keys():
                    raise OneiroError(f"it has other keys than {spans[0].file.name}, whose episode it continues")

        def gather(columns: list[Any]) -> Any:
            return joined([window(column, span.start, span.stop) for column, span in zip(columns, spans, strict=True)])

        observations = {key: gather([chunk.observations[key] for chunk in chunks]) for key in chunks[0].observations}
        actions = gather([chunk.action for chunk in chunks])[:-1]
        rewards = gather([chunk.reward for chunk in chunks])[1:]
        terminated = bool(chunks[-1].terminal[spans[-1].stop - 1])
        return Episode(observations, actions, rewards, terminated, not terminated)


def _chains(files: list[Path]) -> Iterator[list[Path]]:
    """Yield each environment's chunks in order. A file that has lost its name is a chain by itself."""
    chunks: dict[str, tuple[int, Path, str | None]] = {}
    for file in files:
        name = CHUNK_NAME.fullmatch(file.stem)
        identity, successor, rows = name.groups() if name else (str(file), None, "0")
        if identity not in chunks or chunks[identity][0] < int(rows):  # A chunk may be saved again once it has grown.
            chunks[identity] = int(rows), file, successor
    followers = {successor for _, _, successor in chunks.values()}
    for head in sorted(chunks, key=followers.__contains__):
        chain, current = [], head
        while current in chunks:
            _, file, following = chunks.pop(current)
            chain.append(file)
            current = following or ""
        yield chain


def _cut(chain: list[Path]) -> Iterator[list[_Span]]:
    """Yield each episode's spans. A damaged chunk breaks the chain, and stands as one bad episode."""
    spans: list[_Span] = []
    for file in chain:
        try:
            first, last = _boundaries(file)
        except DataError as fault:
            yield from filter(None, [spans, [_Span(file, 0, 0, str(fault))]])
            spans = []
            continue
        edges = {0, len(first), *np.flatnonzero(first).tolist(), *(np.flatnonzero(last) + 1).tolist()}
        for start, stop in itertools.pairwise(sorted(edges)):
            if first[start] and spans:
                yield spans
                spans = []
            spans.append(_Span(file, start, stop))
            if last[stop - 1]:
                yield spans
                spans = []
    if spans:
        yield spans


def _boundaries(file: Path) -> tuple[np.ndarray, np.ndarray]:
    with reading(file), Archive(file) as archive:
        first, last, reward = (per_step(key, archive.array(key)) for key in ("is_first", "is_last", "reward"))
        if not len(first) == len(last) == len(reward):
            counts = f"is_first {len(first):,}, is_last {len(last):,}, reward {len(reward):,}"
            raise OneiroError(f"its lengths do not agree: {counts}")
        if (name := CHUNK_NAME.fullmatch(file.stem)) and int(name["rows"]) != len(first):
            raise OneiroError(f"its name states {int(name['rows']):,} rows, but it holds {len(first):,}")
        return first, last

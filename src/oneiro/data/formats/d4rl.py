"""D4RL's HDF5 files: all episodes end to end, each up to and including a row with an end flag."""

import itertools
from pathlib import Path

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.data.formats import hdf5
from oneiro.data.formats.concatenated import Concatenated, attempt
from oneiro.data.formats.finding import files_at
from oneiro.data.formats.slicing import joined, per_step, window
from oneiro.data.reading import About, Options, Summary

_REQUIRED = ("observations", "actions", "rewards", "terminals")
_OPTIONAL = ("timeouts", "next_observations")
_FILES_TRIED = 8


def recognise(path: Path, options: Options) -> Concatenated | None:
    files = files_at(path, hdf5.SUFFIXES)
    if not any({"observations", "actions"} <= hdf5.top_names(file) for file in files[:_FILES_TRIED]):
        return None
    parts = [(file, attempt(lambda file: _File(file, options.episode_length), file)) for file in files]
    unmarked = [file for file, part in parts if isinstance(part, _File) and not part.marks_time_limits]
    if unmarked and options.episode_length is None:
        warn(
            f"{unmarked[0]} has no timeouts, so an episode that ran out of time is joined to the next; "
            "give the environment's time limit as --episode-length, data.episode_length or episode_length"
        )
    return Concatenated(About("D4RL"), parts)


class _File:
    """A `Part`."""

    def __init__(self, file: Path, episode_length: int | None) -> None:
        self._file = file
        with hdf5.open_file(file) as root:
            names = [*_REQUIRED, *set(_OPTIONAL).intersection(root)]
            self._columns = {name: hdf5.column(file, hdf5.member(root, name)) for name in names}
        if len({len(column) for column in self._columns.values()}) > 1:
            counts = ", ".join(f"{name} {len(column):,}" for name, column in self._columns.items())
            raise OneiroError(f"its lengths do not agree: {counts}")
        self.marks_time_limits = "timeouts" in self._columns
        terminal = self._flags("terminals")
        timeout = self._flags("timeouts") if self.marks_time_limits else _time_limits(terminal, episode_length)
        timeout[-1:] |= ~terminal[-1:]  # The collector stops at a fixed number of rows, often in mid-episode.
        last_rows = np.flatnonzero(terminal | timeout)
        self._bounds = np.concatenate([[0], last_rows + 1])
        self._terminated, self._truncated = terminal[last_rows], timeout[last_rows]

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def rows(self, index: int) -> str:
        return f"rows {self._bounds[index]:,} to {self._bounds[index + 1] - 1:,}"

    def read(self, index: int) -> Episode:
        start, stop = self._bounds[index : index + 2].tolist()
        observations = window(self._columns["observations"], start, stop)
        if "next_observations" in self._columns:
            observations = joined([observations, window(self._columns["next_observations"], stop - 1, stop)])
        with hdf5.open_file(self._file) as root:
            actions, rewards = (hdf5.open_column(hdf5.member(root, name))[start:stop] for name in _REQUIRED[1:3])
        ending = bool(self._terminated[index]), bool(self._truncated[index])
        return Episode({"obs": observations}, actions, per_step("rewards", rewards), *ending)

    def summaries(self) -> list[Summary]:
        rewards = per_step("rewards", self._columns["rewards"])
        totals = np.add.reduceat(rewards, self._bounds[:-1], dtype=float)
        return list(map(Summary, np.diff(self._bounds).tolist(), totals.tolist()))

    def _flags(self, name: str) -> np.ndarray:
        return per_step(name, self._columns[name]).astype(bool)


def _time_limits(terminal: np.ndarray, episode_length: int | None) -> np.ndarray:
    """Flag each row that is `episode_length` steps into an episode."""
    timeout = np.zeros_like(terminal)
    if episode_length is not None:
        for start, stop in itertools.pairwise([0, *(np.flatnonzero(terminal) + 1).tolist(), len(terminal)]):
            timeout[start + episode_length - 1 : stop : episode_length] = True
    return timeout

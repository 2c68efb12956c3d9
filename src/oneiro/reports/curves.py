"""Learning curves of groups: the interquartile mean of their runs, with a band, by step and by time."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from oneiro.core.errors import OneiroError, suggest
from oneiro.numerics import aggregates
from oneiro.reports.entries import Entry
from oneiro.reports.rankings import Ranking, Standing
from oneiro.runs.metrics import read_metrics

Axis = Literal["steps", "seconds"]
AXES: tuple[Axis, ...] = ("steps", "seconds")
_POINTS, _REPLICATES = 50, 500
_RETURNS = ("episode/return", "eval/return")


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None


class Curves:
    """Reads each run's metrics once, and keeps only a thinned copy of one."""

    def __init__(self, metric: str | None) -> None:
        self._chosen, self._logged = metric, set[str]()
        self._points = functools.cache(self._read)
        self._made: dict[tuple[str, str, Axis], Curve | None] = {}

    def metric(self, ranking: Ranking) -> str:
        entries = (entry for standing in ranking.standings for task in standing.entries for entry in task)
        if not self._chosen and any(entry.is_offline for entry in entries):
            return "eval/return" if ranking.protocol.env else "validation/loss"
        return self._chosen or _RETURNS[0]

    def check(self, rankings: Sequence[Ranking]) -> None:
        """Refuse a chosen metric that no run has logged."""
        paths = [x.path for ranking in rankings for each in ranking.standings for task in each.entries for x in task]
        if self._chosen and paths and not any(len(self._points(path, self._chosen)) for path in paths):
            raise OneiroError(f"no run has logged {self._chosen}", suggest(self._chosen, self._logged))

    def of(self, ranking: Ranking, standing: Standing, axis: Axis) -> Curve | None:
        if (key := (ranking.name, standing.group, axis)) not in self._made:
            self._made[key] = self._make(ranking, standing, axis)
        return self._made[key]

    def _make(self, ranking: Ranking, standing: Standing, axis: Axis) -> Curve | None:
        """A run keeps its first value before its first row, and its last after it has ended."""
        metric = self.metric(ranking)
        if ranking.is_suite and not (ranking.is_poolable and metric in _RETURNS):
            return None
        tasks = [[line for x in task if len((line := self._line(x, metric, axis))[0])] for task in standing.entries]
        if not all(tasks):
            return None
        lines = [line for task in tasks for line in task]
        grid = np.unique(np.linspace(min(x[0] for x, _ in lines), max(x[-1] for x, _ in lines), _POINTS))
        values = ranking.on_scale([np.column_stack([np.interp(grid, *line) for line in task]) for task in tasks])
        band = aggregates.interval(aggregates.interquartile_mean, values, replicates=_REPLICATES)
        return Curve(grid, aggregates.interquartile_mean(values), band)

    def _line(self, entry: Entry, metric: str, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
        steps, seconds, values = self._points(entry.path, metric).T
        return steps * entry.simulator_steps_per_step if axis == "steps" else seconds, values

    def _read(self, path: Path, metric: str) -> np.ndarray:
        """Return rows of step, seconds and value, with neighbours averaged where there are many."""
        try:
            rows = read_metrics(path)
        except OSError:
            rows = []
        if self._chosen:
            self._logged.update(*rows)
        found = [(row["step"], row.get("time/seconds"), row.get(metric)) for row in rows]
        table = np.array([row for row in found if {type(row[1]), type(row[2])} <= {int, float}], float).reshape(-1, 3)
        table = table[np.isfinite(table).all(1)]
        if len(table) <= _POINTS:
            return table
        edges = np.linspace(0, len(table), _POINTS + 1).astype(int)
        return np.add.reduceat(table, edges[:-1]) / np.diff(edges)[:, None]

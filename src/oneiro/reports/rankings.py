"""Rank groups of runs on one goal, or over the tasks of a suite."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oneiro.numerics import aggregates
from oneiro.reports.entries import Entry
from oneiro.reports.groups import Group
from oneiro.reports.protocols import Protocol
from oneiro.reports.references import Published, Scale, published_on, published_over

ENOUGH_SEEDS = 5
REPLICATES, PAIR_REPLICATES = 10_000, 2000
_MOST_FOR_ALL_PAIRS = 4
_AGGREGATES = (aggregates.interquartile_mean, aggregates.mean, aggregates.median)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which a single run does not have."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Standing:
    """One group's line. It has estimates only if it has a score on every task."""

    group: str
    differences: dict[str, Any]
    runs: int
    unscored: int
    seeds: int
    """The fewest scores on any task."""
    passed: int | None
    steps: float | None
    seconds: float | None
    """Both are means over the runs."""
    iqm: Estimate | None = None
    mean: Estimate | None = None
    median: Estimate | None = None
    entries: list[list[Entry]] = field(default_factory=list, repr=False)
    """Those with a score, by task."""


@dataclass(frozen=True)
class Improvement:
    """The probability that a run of `group` does better than one of `over`."""

    group: str
    over: str
    probability: Estimate


@dataclass(frozen=True)
class Task:
    protocol: Protocol
    scale: Scale | None


@dataclass
class Ranking:
    name: str
    tasks: list[Task]
    standings: list[Standing] = field(default_factory=list)
    """The best interquartile mean first."""
    improvements: list[Improvement] = field(default_factory=list)
    published: list[Published] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    suite: str | None = None
    """The name of the ranking that this goal is a task of."""

    @property
    def protocol(self) -> Protocol:
        """That of the first task. The others differ in their environments and goals alone."""
        return self.tasks[0].protocol

    @property
    def is_suite(self) -> bool:
        return len(self.tasks) > 1

    @property
    def measure(self) -> str:
        scale = self.tasks[0].scale
        return f"{scale.name} score" if scale and self.is_suite else self.protocol.metric

    @property
    def is_poolable(self) -> bool:
        """Raw scores of different tasks have no common unit."""
        return not self.is_suite or all(task.scale for task in self.tasks)

    def on_scale(self, by_task: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Normalise over a suite, and leave one goal's scores in their own unit."""
        pairs = zip(self.tasks, by_task, strict=True)
        return [task.scale(x) if task.scale and self.is_suite else x for task, x in pairs]

    def scores(self, standing: Standing) -> list[np.ndarray]:
        """They are sorted, so that no interval depends on the order in which runs were found."""
        return self.on_scale([np.sort(np.array([x.score for x in runs], float)) for runs in standing.entries])


def rank(name: str, tasks: list[Task], groups: Sequence[Group]) -> Ranking:
    ranking, sign = Ranking(name, tasks), 1 if tasks[0].protocol.higher_is_better else -1
    standings = [_standing(ranking, group) for group in groups if any(_by_task(ranking, group))]
    ranking.standings = sorted(standings, key=lambda x: (not x.seeds, -sign * x.iqm.value if x.iqm else 0, x.group))
    whole = [standing for standing in ranking.standings if standing.seeds]
    signed = {standing.group: [sign * x for x in ranking.scores(standing)] for standing in whole}
    pairs = itertools.combinations(signed, 2)
    for first, second in pairs if len(whole) <= _MOST_FOR_ALL_PAIRS else itertools.islice(pairs, len(whole) - 1):
        found = _estimate(aggregates.improvement, signed[first], signed[second], replicates=PAIR_REPLICATES)
        ranking.improvements.append(Improvement(first, second, found))
    ranking.published = sorted(_published(ranking), key=lambda result: (result.steps, -result.mean))
    ranking.notes = list(_notes(ranking))
    return ranking


def _by_task(ranking: Ranking, group: Group) -> list[list[Entry]]:
    found: dict[str, list[Entry]] = {task.protocol.key: [] for task in ranking.tasks}
    for entry in group.entries:
        if entry.protocol and entry.protocol.key in found and entry.status != "repeat":
            found[entry.protocol.key].append(entry)
    return list(found.values())


def _standing(ranking: Ranking, group: Group) -> Standing:
    tried = _by_task(ranking, group)
    entries = [[entry for entry in task if entry.score is not None] for task in tried]
    scored = [entry for task in entries for entry in task]
    verdicts = [entry.passed for entry in scored if entry.passed is not None]
    standing = Standing(
        group.name,
        group.differences,
        runs=len(scored),
        unscored=sum(map(len, tried)) - len(scored),
        seeds=min(map(len, entries)),
        passed=sum(verdicts) if verdicts else None,
        steps=_mean([entry.steps for entry in scored]),
        seconds=_mean([entry.seconds for entry in scored]),
        entries=entries,
    )
    if not (standing.seeds and ranking.is_poolable):
        return standing
    scores = ranking.scores(standing)
    iqm, mean, median = (_estimate(statistic, scores, replicates=REPLICATES) for statistic in _AGGREGATES)
    return replace(standing, iqm=iqm, mean=mean, median=median)


def _estimate(statistic: aggregates.Statistic, *methods: aggregates.Scores, replicates: int) -> Estimate:
    bounds = aggregates.interval(statistic, *methods, replicates=replicates)
    return Estimate(float(statistic(*methods)), *map(float, bounds or ()))


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _scored(ranking: Ranking) -> list[Entry]:
    return [entry for standing in ranking.standings for task in standing.entries for entry in task]


def _published(ranking: Ranking) -> list[Published]:
    if not (entries := _scored(ranking)):
        return []
    pixels = {bool(entry.settings.get("env.pixels")) for entry in entries}
    steps = statistics.median(entry.steps or 0 for entry in entries)
    if not ranking.is_suite:
        return published_on(ranking.protocol, pixels, steps)
    scaled = [(task.protocol, task.scale) for task in ranking.tasks if task.scale]
    return published_over(scaled, pixels, steps) if ranking.is_poolable else []


def _notes(ranking: Ranking) -> Iterator[str]:
    standings = ranking.standings
    if few := [standing for standing in standings if 0 < standing.seeds < ENOUGH_SEEDS]:
        single = "; a single run has no interval" * any(standing.seeds == 1 for standing in few)
        yield f"* too few seeds: with fewer than {ENOUGH_SEEDS}, intervals are too narrow and ranks unsure{single}"
    if any(standing.runs and standing.unscored for standing in standings):
        yield "runs without a score are in no statistic, which flatters a group whose worst runs failed"
    if ranking.is_suite:
        for standing in standings:
            pairs = zip(ranking.tasks, standing.entries, strict=True)
            if absent := [task.protocol.subject for task, entries in pairs if not entries]:
                yield f"{standing.group} is not ranked: it has no score on {', '.join(absent)}"
    if ranking.protocol.metric == "loss" and len(standings) > 1:
        yield "a lower loss need not mean a better model, least of all if these settings change it; see --metric"
    if not ranking.is_poolable:
        yield "these tasks' scores have no common unit; give --bounds to aggregate them"
    for remark, count in Counter(remark for entry in _scored(ranking) for remark in entry.remarks).items():
        yield f"{count:,} run{'s' * (count != 1)} {remark}"
    if ranking.protocol.env is None and "episodes" in ranking.protocol.rules:
        yield "a Python callable is not stored, so these runs are known only to share their spaces"

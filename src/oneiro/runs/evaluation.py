"""Play seeded episodes and score them."""

import contextlib
import statistics
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oneiro.core.errors import Interrupted, OneiroError, warn
from oneiro.core.interfaces import Policy, PyTree, Setup, Source
from oneiro.core.spec import Spec
from oneiro.envs.collection import Collector, make_collector
from oneiro.envs.make import Factory, open_env
from oneiro.envs.settings import EnvSettings
from oneiro.numerics.statistics import mean_interval
from oneiro.runs.goal import Actions, Goal, Metric

_HOST_LANES, _COMPILED_LANES = 20, 1000
_VERY_MANY = 10_000
_ROWS_BETWEEN_LOOKS = 16


@dataclass(frozen=True)
class Report:
    """The result of an evaluation. The lists have one entry for each episode."""

    seeds: list[int]
    returns: list[float]
    lengths: list[int]
    cut: int
    """How many episodes had not ended at the goal's `max_steps`."""
    goal: Goal

    def __repr__(self) -> str:
        return f"Report(mean_return={self.mean_return:.6g}, episodes={self.episodes}, passed={self.passed})"

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def actions(self) -> Actions:
        return self.goal.actions

    @property
    def mean_return(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def mean_length(self) -> float:
        return statistics.fmean(self.lengths)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the mean return; None after a single episode."""
        return mean_interval(self.returns)

    @property
    def passed(self) -> bool | None:
        """Whether the goal's conditions hold; None without any."""
        metrics: dict[Metric, float] = {
            "mean_return": self.mean_return,
            "min_return": min(self.returns),
            "max_return": max(self.returns),
            "mean_length": self.mean_length,
        }
        return self.goal.met_by(metrics)


@contextlib.contextmanager
def open_for_evaluation(
    settings: EnvSettings, factory: Factory | None, episodes: int, setup: Setup, run_folder: Path | None
) -> Iterator[Collector]:
    """Open environments of its own for an evaluation, in as many lanes as fill each round evenly."""
    # A simulator may be costly to hold open, so there are no more than training has.
    # Very many episodes are usually short ones, where the cost of each round would dominate.
    most_host_lanes = min(setup.lanes, _HOST_LANES) * (10 if episodes >= _VERY_MANY else 1)
    lanes, compiled_lanes = (-(-episodes // -(-episodes // most)) for most in (most_host_lanes, _COMPILED_LANES))
    with open_env(settings, factory, lanes, compiled_lanes=compiled_lanes, run_folder=run_folder) as env:
        require_spec(settings.id or "the environment", env.codec.spec, setup.spec)
        yield make_collector(env, Setup(setup.spec, env.lanes))


def require_spec(name: str, found: Spec, wanted: Spec) -> None:
    if found != wanted:
        raise OneiroError(
            f"{name} does not have the spaces that the agent trains on",
            f"it has {found}",
            f"the agent has {wanted}",
            "use an environment with the same spaces; if it is the goal's, choose another goal or goal=null",
            "an agent from recordings takes an environment's keys only if it is trained with env=ID",
        )


def play(collector: Collector, policy: Policy, goal: Goal, stop: threading.Event | None = None) -> Report:
    """Play the goal's episodes in rounds of one a lane, so that short ones are not over-counted."""
    lanes = collector.setup.lanes
    rounds = []
    for start in range(0, goal.episodes, lanes):
        collector.start(goal.first_seed + start + np.arange(lanes, dtype=np.int32), once=True)
        rounds.append(_play_round(collector, policy, goal.max_steps, stop))
    returns, lengths, ended = (np.concatenate(column)[: goal.episodes] for column in zip(*rounds, strict=True))
    seeds = list(range(goal.first_seed, goal.first_seed + goal.episodes))
    return Report(seeds, returns.tolist(), lengths.tolist(), int((~ended).sum()), goal)


def warn_of_cuts(report: Report) -> None:
    if report.cut:
        warn(
            f"{report.cut} of {report.episodes} episodes had not ended and were cut at the limit of "
            f"{report.goal.max_steps:,} steps; set goal.max_steps or env.time_limit to change that"
        )


def _play_round(
    collector: Collector, policy: Policy, limit: int, stop: threading.Event | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lanes = np.arange(collector.setup.lanes)
    returns, lengths, ended = np.zeros(len(lanes)), np.zeros(len(lanes), int), np.zeros(len(lanes), bool)
    state = (policy, policy.initial(len(lanes)))
    while not (done := lengths > 0).all():
        if stop and stop.is_set():
            raise Interrupted
        state, (last, score, elapsed), _ = collector.run(_some_rows, state, 0.0)
        over = last | (elapsed >= limit)
        fresh = over.any(0) & ~done
        at_end = (over.argmax(0)[fresh], lanes[fresh])
        returns[fresh], lengths[fresh], ended[fresh] = score[at_end], elapsed[at_end], last[at_end]
    return returns, lengths, ended


def _some_rows(state: tuple[Policy, PyTree], source: Source) -> tuple[PyTree, PyTree]:
    carry, rows = source.collect(*state, _ROWS_BETWEEN_LOOKS)
    return (state[0], carry), (rows.last, rows.extras["score"], rows.extras["elapsed"])

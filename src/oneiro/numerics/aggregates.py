"""Scores of many runs over many tasks, with stratified bootstrap intervals (Agarwal et al., 2021).

`scores` is a sequence with one array for each task, whose last axis is that task's runs. Tasks may differ in their
number of runs. Leading axes, such as the points of a curve, are kept, and a statistic may add one in front.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

Scores: TypeAlias = Sequence[np.ndarray]
Statistic: TypeAlias = Callable[..., np.ndarray]

_NUMBERS_AT_ONCE = 2**20


def mean(scores: Scores) -> np.ndarray:
    """The mean of the tasks' means."""
    return np.mean([task.mean(-1) for task in scores], 0)


def median(scores: Scores) -> np.ndarray:
    """The median of the tasks' means. Of a single task that would be its mean, so there it is the runs' median."""
    return np.median(scores[0], -1) if len(scores) == 1 else np.median([task.mean(-1) for task in scores], 0)


def interquartile_mean(scores: Scores) -> np.ndarray:
    """The mean of all runs of all tasks, without the best and the worst quarter, rounded down."""
    pooled = np.sort(np.concatenate(scores, -1), -1)
    cut = pooled.shape[-1] // 4
    return pooled[..., cut : pooled.shape[-1] - cut].mean(-1)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that lie strictly above each threshold. Every task weighs the same."""
    return np.mean([np.less.outer(thresholds, task).mean(-1) for task in scores], 0)


def improvement(first: Scores, second: Scores) -> np.ndarray:
    """The chance that a run of `first` beats one of `second` on a task drawn at random. A tie counts half."""
    return np.mean([(1 + _beats(x, y) - _beats(y, x)) / 2 for x, y in zip(first, second, strict=True)], 0)


def _beats(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The share of pairs with x > y. A stable sort counts them without forming them, and puts x first in a tie."""
    is_x = np.argsort(np.concatenate([x, y], -1), -1, stable=True) < x.shape[-1]
    return (np.cumsum(~is_x, -1) * is_x).sum(-1) / (x.shape[-1] * y.shape[-1])


def interval(statistic: Statistic, *methods: Scores, replicates: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the 95% percentile interval, drawing runs with replacement within each task of each method.

    A single run shows nothing of how runs vary, so there is no interval if any task has only one.
    """
    tasks = [task for method in methods for task in method]
    if min(task.shape[-1] for task in tasks) < 2:
        return None
    random, values = np.random.default_rng(0), []
    at_once = max(1, _NUMBERS_AT_ONCE // sum(task.size for task in tasks))
    for start in range(0, replicates, at_once):
        count = min(at_once, replicates - start)
        drawn = [[_resampled(task, count, random) for task in method] for method in methods]
        values.append(statistic(*drawn))
    low, high = np.percentile(np.concatenate(values, -1), [2.5, 97.5], -1)
    return low, high


def _resampled(task: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    runs = task.shape[-1]
    return np.take(task, random.integers(runs, size=(count, runs)), -1)

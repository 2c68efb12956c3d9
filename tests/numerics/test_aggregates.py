import itertools
from functools import partial

import numpy as np
import pytest
from scipy import stats

from oneiro.numerics import aggregates
from oneiro.numerics.aggregates import improvement, interquartile_mean, interval, profile

RANDOM = np.random.default_rng(1)
RAGGED = [RANDOM.lognormal(size=runs).round(1) for runs in (3, 8, 5, 6)]
OTHER = [RANDOM.lognormal(size=runs).round(1) for runs in (4, 4, 9, 2)]


def test_the_interquartile_mean_pools_runs_and_drops_a_quarter_at_each_end():
    assert interquartile_mean([np.array([1, 2, 100]), np.array([3, 4, 5, 6, 7])]) == 4.5
    assert interquartile_mean(RAGGED) == pytest.approx(stats.trim_mean(np.concatenate(RAGGED), 0.25))


def test_the_mean_and_the_median_are_over_the_means_of_tasks():
    scores = [np.array([0, 0, 9]), np.array([1]), np.array([10, 30])]
    assert (aggregates.mean(scores), aggregates.median(scores)) == (8, 3)


def test_the_median_of_one_task_is_that_of_its_runs():
    assert aggregates.median([np.array([0, 1, 8])]) == 1


def test_a_profile_counts_runs_strictly_above_and_weighs_tasks_alike():
    scores = [np.array([0, 1, 1, 2]), np.array([5])]
    assert profile(scores, np.array([-1, 0, 1, 2, 5])).tolist() == [1, 0.875, 0.625, 0.5, 0]


def test_the_probability_of_improvement_is_mann_and_whitneys_share_of_pairs():
    shares = [stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)) for x, y in zip(RAGGED, OTHER, strict=True)]
    assert improvement(RAGGED, OTHER) == pytest.approx(np.mean(shares))
    assert improvement([np.array([1, 2, 3])], [np.array([2, 2, 2])]) == 0.5


def test_runs_are_drawn_within_their_own_task():
    assert interval(aggregates.mean, [np.full(3, 1.0), np.full(5, 9.0)], replicates=100) == (5, 5)


def test_a_task_with_one_run_leaves_no_interval():
    assert interval(aggregates.mean, [np.arange(9.0), np.ones(1)], replicates=100) is None


def test_an_interval_is_that_of_all_possible_resamplings():
    scores = [np.array([0.0, 1.3, 2.9, 7.0]), np.array([0.4, 5.1, 6.0])]
    each = (itertools.product(task, repeat=len(task)) for task in scores)
    exact = stats.trim_mean([x + y for x, y in itertools.product(*each)], 0.25, axis=1)
    assert interval(interquartile_mean, scores, replicates=50_000) == pytest.approx(
        np.percentile(exact, [2.5, 97.5]), abs=0.05
    )


def test_two_methods_are_resampled_independently_as_scipy_does():
    x, y = np.random.default_rng(2).normal([[0.5], [0]], size=(2, 15))
    share = lambda x, y, axis: (x[..., :, None] > y[..., None, :]).mean((-2, -1))  # noqa: E731
    theirs = stats.bootstrap((x, y), share, method="percentile", n_resamples=5000).confidence_interval
    assert interval(improvement, [x], [y], replicates=5000) == pytest.approx(theirs, abs=0.03)


def test_bands_are_pointwise_however_the_replicates_are_split(monkeypatch):
    curves = [np.stack([task, 10 * task]) for task in RAGGED]
    monkeypatch.setattr(aggregates, "_NUMBERS_AT_ONCE", 44 * 700)
    low, high = interval(interquartile_mean, curves, replicates=5000)
    assert (low[1], high[1]) == pytest.approx((10 * low[0], 10 * high[0]))
    assert (low[0], high[0]) == pytest.approx(interval(interquartile_mean, RAGGED, replicates=5000), rel=0.05)
    band = interval(partial(profile, thresholds=np.array([-1, 1e9])), RAGGED, replicates=900)
    assert np.array(band).tolist() == [[1, 0], [1, 0]]

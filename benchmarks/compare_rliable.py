"""Check the statistics of `oneiro compare` against rliable's on the same scores, and measure how often its
intervals hold the truth. It prints the two tables in docs/comparing.md, and fails if the libraries disagree.

The scores are drawn at random: 5 runs on each of 26 tasks for two methods, skewed, and rounded so that some tie.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from processes import peer_python, run

RUNS, TASKS, THRESHOLDS = 5, 26, np.linspace(0, 3, 13)
Results = dict[str, list[list[float]]]
"""For each statistic: its values, their lower ends and their upper ends."""


def scores() -> np.ndarray:
    random = np.random.default_rng(0)
    return random.lognormal(random.normal(-0.7, 0.8, TASKS) + np.array([[[0.2]], [[0]]]), 0.6, (2, RUNS, TASKS)).round(
        2
    )


def of_rliable() -> Results:
    from rliable import library, metrics

    np.random.seed(0)
    first, second = scores()
    aggregates = {"IQM": metrics.aggregate_iqm, "Mean": metrics.aggregate_mean, "Median": metrics.aggregate_median}
    found = {
        name: library.get_interval_estimates({"x": first}, statistic, reps=10_000)
        for name, statistic in aggregates.items()
    }
    pair = {"x": (first, second)}
    found["Probability of improvement"] = library.get_interval_estimates(
        pair, metrics.probability_of_improvement, reps=1000
    )
    found["Performance profile"] = library.create_performance_profile({"x": first}, THRESHOLDS, reps=2000)
    return {name: np.vstack([value["x"], ends["x"]]).tolist() for name, (value, ends) in found.items()}


def of_oneiro() -> Results:
    from oneiro.numerics import aggregates
    from oneiro.reports.rankings import PAIR_REPLICATES, REPLICATES

    first, second = (list(method.T) for method in scores())
    cases = {
        "IQM": (aggregates.interquartile_mean, [first], REPLICATES),
        "Mean": (aggregates.mean, [first], REPLICATES),
        "Median": (aggregates.median, [first], REPLICATES),
        "Probability of improvement": (aggregates.improvement, [first, second], PAIR_REPLICATES),
        "Performance profile": (partial(aggregates.profile, thresholds=THRESHOLDS), [first], PAIR_REPLICATES),
    }
    return {
        name: np.vstack([statistic(*methods), *aggregates.interval(statistic, *methods, replicates=count)]).tolist()
        for name, (statistic, methods, count) in cases.items()
    }


def coverage(runs: int, tasks: int, trials: int = 1000) -> float:
    """The share of intervals for the IQM of standard normal scores that hold its true value, 0."""
    from oneiro.numerics import aggregates

    drawn = list(np.random.default_rng(1).normal(size=(tasks, trials, runs)))
    low, high = aggregates.interval(aggregates.interquartile_mean, drawn, replicates=1000)
    return np.mean((low <= 0) & (high >= 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path(".peers/rliable"), help="its environment; made if absent")
    parser.add_argument("--as-rliable", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rliable:
        print(json.dumps(of_rliable()))
        return

    python, agrees = peer_python(arguments.peers, "rliable.txt"), True
    found = json.loads(run(python, str(Path(__file__).absolute()), "--as-rliable").output)
    print("| Statistic | oneiro | rliable | Values differ by | Ends differ by |\n| --- | --- | --- | --- | --- |")
    for name, results in of_oneiro().items():
        ours, theirs = np.array(results), np.array(found[name])
        in_values, in_ends = np.abs(ours - theirs)[0].max(), np.abs(ours - theirs)[1:].max()
        # The two draw different replicates, so the ends agree only to a fraction of the interval's width.
        agrees &= in_values < 1e-12 and in_ends < 0.1 * (theirs[2] - theirs[1]).max()
        shown = ["{:.4f} ({:.4f} to {:.4f})".format(*x[:, x.shape[1] // 3]) for x in (ours, theirs)]
        print(f"| {name} | {' | '.join(shown)} | {in_values:.0e} | {in_ends:.4f} |", flush=True)
    counts = (2, 3, 5, 10, 20)
    print(f"\n| Seeds | {' | '.join(map(str, counts))} |\n|{' --- |' * (len(counts) + 1)}")
    for name, tasks in (("One task", 1), ("Ten tasks", 10)):
        print(f"| {name} | {' | '.join(f'{coverage(runs, tasks):.0%}' for runs in counts)} |")
    sys.exit(0 if agrees else "the libraries disagree")


if __name__ == "__main__":
    main()

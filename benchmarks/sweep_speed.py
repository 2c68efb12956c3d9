"""Measure seeds that train together, and a second worker. Prints the table in docs/scaling.md; keep the machine quiet.

Every measurement is a fresh `oneiro` process, after one that fills the compilation cache.
"""

import argparse
import json
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from processes import ONEIRO, run

SEEDS = ("cartpole", "seed=0..7")
# Gymnasium's CartPole is stepped from Python, so one trial cannot use a second core.
HOSTED = ("cartpole", "env=CartPole-v1", "seed=0..3", "steps=300_000", "--cpus", "1")


def sweep(cache: str, *words: str) -> tuple[float, float]:
    """Return the seconds of the whole process, and those that a run takes for 100,000 steps at its median pace.

    The median leaves out the few advances that follow compiling or an evaluation.
    """
    with tempfile.TemporaryDirectory() as out:
        process = run(ONEIRO, "sweep", *words, "--out", out, cache=cache)
        lines = [line for log in Path(out).glob("*/metrics.jsonl") for line in log.read_text().splitlines()]
    return process.seconds, 100_000 / statistics.median(json.loads(line)["time/steps_per_second"] for line in lines)


def measure_round(cache: str) -> dict[str, float]:
    figures = {"one seed": run(ONEIRO, "train", "cartpole", cache=cache).seconds}
    figures["together"], figures["training together"] = sweep(cache, *SEEDS)
    figures["in turn"], training = sweep(cache, *SEEDS, "--together", "1")
    figures["training in turn"] = 8 * training
    return figures | {f"{count} workers": sweep(cache, *HOSTED, "--workers", str(count))[0] for count in (1, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    rounds = defaultdict(list)
    count = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as cache:
        cold_one, cold_eight = run(ONEIRO, "train", "cartpole", cache=cache).seconds, sweep(cache, *SEEDS)[0]
        run(ONEIRO, "train", "cartpole", "env=CartPole-v1", "steps=2000", cache=cache)
        for _ in range(count):
            for name, value in measure_round(cache).items():
                rounds[name].append(value)
    found = {name: statistics.median(values) for name, values in rounds.items()}
    rows = [
        ("Training eight seeds: in turn, together", found["training in turn"], found["training together"], "≥ 1.5"),
        ("The whole process: eight seeds in turn, together", found["in turn"], found["together"], ""),
        ("The whole process: eight seeds together, one seed", found["together"], found["one seed"], "≤ 3"),
        ("The same with an empty compilation cache", cold_eight, cold_one, "≤ 3"),
        ("Four single-core trials: one worker, two", found["1 workers"], found["2 workers"], "≥ 1.7"),
    ]
    print("| Measure | Seconds | Ratio | Target |\n| --- | --- | --- | --- |")
    for label, first, second, target in rows:
        print(f"| {label} | {first:.3g}, {second:.3g} | {first / second:.2f} | {target} |")


if __name__ == "__main__":
    main()

"""Train shipped recipes on several seeds and print the table in docs/results.md."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from oneiro.runs.goal import load_goal

RECIPES = [
    *("acrobot", "balance", "bandit", "blackjack", "bsuite-catch", "cartpole", "catch", "catch-dreamer"),
    *("cliffwalking-slippery", "cliffwalking", "doom-basic", "frozenlake-8x8", "frozenlake"),
    *("lunarlander-continuous", "lunarlander", "mountaincar", "pendulum", "swingup", "taxi"),
    *("cartpole-dqn", "fetch-reach", "halfcheetah", "hopper", "memory", "mountaincar-dqn", "pendulum-sac"),
    *("pendulum-td3", "taxi-masked"),
]
SEEDS = {"cartpole": 5}
DEFAULT_SEEDS = 3


def train(recipe: str, seed: int, out: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "oneiro", "train", recipe, f"seed={seed}", "--out", str(out), "--json"]
    start = time.perf_counter()
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return report | {"seconds": time.perf_counter() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES, help="by default, those that take minutes on two cores")
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    arguments = parser.parse_args()

    print("| Recipe | Goal | Episodes | Mean return by seed | Met | Steps | Budget | Seconds |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for recipe in arguments.recipes:
            seeds = range(SEEDS.get(recipe, DEFAULT_SEEDS))
            runs = [train(recipe, seed, Path(arguments.out or scratch, f"{recipe}-{seed}")) for seed in seeds]
            goal = load_goal(runs[0]["goal"])
            cells = [
                f"`{recipe}`",
                goal.conditions.removeprefix("mean_return "),
                f"{goal.episodes:,} {goal.actions}",
                ", ".join(f"{run['mean_return']:.4g}" for run in runs),
                f"{sum(run['passed'] for run in runs)} of {len(runs)}",
                f"{max(run['steps'] for run in runs):,}",
                f"{goal.budget:,}" if goal.budget else "none",
                f"{statistics.median(run['seconds'] for run in runs):.0f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Draw runs of the swingup and walker recipes beside DreamerV3's published curves, for docs/results.md."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import oneiro
from oneiro.runs.metrics import series

FRAMES = [25_000, 50_000, 100_000, 250_000, 500_000]
# Means and standard deviations of 5 seeds, from scores/dmc_proprio-dreamerv3.json.gz in danijar/dreamerv3.
PUBLISHED = {
    "dmc:cartpole-swingup": ([224.8, 321.6, 527.7, 840.0, 856.0], [30.2, 71.3, 36.4, 18.1, 14.9]),
    "dmc:walker-walk": ([111.3, 289.2, 475.2, 889.5, 881.0], [24.6, 93.3, 156.8, 41.9, 77.9]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "media" / "dmc.png")
    arguments = parser.parse_args()

    runs, figure = [oneiro.load(path) for path in arguments.runs], Figure((9, 3.6), dpi=110, layout="constrained")
    for axes, (task, published) in zip(figure.subplots(1, 2, sharey=True), PUBLISHED.items(), strict=True):
        theirs = axes.errorbar(FRAMES, *published, color="0.35", marker="o", markersize=4, capsize=3)
        for run in (run for run in runs if run.config["env"]["id"] == task):
            points = np.column_stack(series(run.metrics(), "episode/return")) * [run.config["env"]["action_repeat"], 1]
            smooth = np.array([group.mean(0) for group in np.array_split(points, 24)])
            (ours,) = axes.plot(*smooth.T, color="#3b6fb6")
        axes.set(xlabel="simulator steps", xlim=(0, None), ylim=(0, 1000))
        axes.set_title(task, loc="left")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.supylabel("return of training episodes", fontsize="medium")
    labels = ["oneiro's small recipes, one line a seed", "published: mean and deviation of 5 seeds"]
    figure.legend([ours, theirs], labels, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(arguments.out)


if __name__ == "__main__":
    main()

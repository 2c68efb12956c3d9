"""The picture of a run's learning curve."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from oneiro.runs.metrics import series

_BLUE, _ORANGE, _GREEN = "#3b6fb6", "#d9822b", "#2e8b57"


def draw_curve(path: Path, title: str, rows: list[dict[str, Any]], evidence: dict[str, Any]) -> None:
    figure = Figure(figsize=(7, 4), dpi=120)
    axes = figure.add_axes((0.11, 0.2, 0.86, 0.71))
    steps, returns = series(rows, "episode/return")
    if steps:
        groups = np.array_split(np.column_stack([steps, returns]), min(len(steps), 60))
        axes.plot(steps, returns, color=_BLUE, alpha=0.25, linewidth=0.8)
        smooth = np.array([group.mean(0) for group in groups]).T
        axes.plot(*smooth, color=_BLUE, marker="." if len(steps) == 1 else "", label="training episodes")
    if (evaluations := series(rows, "eval/return"))[0]:
        axes.plot(*evaluations, "o", color=_ORANGE, markersize=4, label="evaluations")
    mean, interval = evidence["mean_return"], evidence["interval"]
    margin = interval[1] - mean if interval else 0
    axes.errorbar(evidence["checkpoint"]["step"], mean, margin, fmt="D", color=_GREEN, capsize=3, label="evidence")
    if evidence["goal"] and (threshold := evidence["goal"]["at_least"].get("mean_return")) is not None:
        axes.axhline(threshold, color="0.4", linestyle="--", linewidth=1, label="goal")

    axes.set(xlabel="environment steps", ylabel="return", xlim=(0, None))
    axes.set_title(title, loc="left", parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="lower center", ncols=4, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)

"""The picture of a run's learning curve."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from oneiro.runs.metrics import series

_BLUE, _ORANGE, _GREEN = "#3b6fb6", "#d9822b", "#2e8b57"
_Series = tuple[list[int], list[float]]


def draw_curve(path: Path, title: str, rows: list[dict[str, Any]], evidence: dict[str, Any], *, offline: bool) -> None:
    figure = Figure(figsize=(7, 4), dpi=120)
    axes = figure.add_axes((0.11, 0.2, 0.86, 0.71))
    (_draw_losses if offline else _draw_returns)(axes, rows, evidence)
    axes.set_xlim(left=0)
    axes.set_title(title, loc="left", parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="lower center", ncols=4, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)


def _draw_returns(axes: Axes, rows: list[dict[str, Any]], evidence: dict[str, Any]) -> None:
    _draw_series(axes, series(rows, "episode/return"), "training episodes", series(rows, "eval/return"), "evaluations")
    mean, interval = evidence["mean_return"], evidence["interval"]
    margin = interval[1] - mean if interval else 0
    axes.errorbar(evidence["checkpoint"]["step"], mean, margin, fmt="D", color=_GREEN, capsize=3, label="evidence")
    if evidence["goal"] and (threshold := evidence["goal"]["at_least"].get("mean_return")) is not None:
        axes.axhline(threshold, color="0.4", linestyle="--", linewidth=1, label="goal")
    axes.set(xlabel="environment steps", ylabel="return")


def _draw_losses(axes: Axes, rows: list[dict[str, Any]], evidence: dict[str, Any]) -> None:
    training = series(rows, "loss/total")
    _draw_series(axes, training, "training", series(rows, "validation/loss"), "held-out episodes")
    axes.axvline(evidence["checkpoint"]["step"], color=_GREEN, linestyle="--", linewidth=1, label="best checkpoint")
    falls_far = training[1] and 0 < 10 * min(training[1]) < max(training[1])
    axes.set(xlabel="updates", ylabel="loss", yscale="log" if falls_far else "linear")


def _draw_series(axes: Axes, line: _Series, line_label: str, dots: _Series, dots_label: str) -> None:
    if steps := line[0]:
        groups = np.array_split(np.column_stack(line), min(len(steps), 60))
        axes.plot(*line, color=_BLUE, alpha=0.25, linewidth=0.8)
        smooth = np.array([group.mean(0) for group in groups]).T
        axes.plot(*smooth, color=_BLUE, marker="." if len(steps) == 1 else "", label=line_label)
    if dots[0]:
        axes.plot(*dots, "o", color=_ORANGE, markersize=4, label=dots_label)

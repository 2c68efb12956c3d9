"""The figures of a ranking, at the width of a paper's page."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Final, NamedTuple

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from oneiro.numerics import aggregates
from oneiro.reports.curves import AXES, Axis, Curves
from oneiro.reports.rankings import ENOUGH_SEEDS, PAIR_REPLICATES, Estimate, Ranking, Standing
from oneiro.reports.references import Published
from oneiro.reports.tables import legible, time_unit

# Okabe and Ito's colours, which stay apart for colour-blind readers, with a brown for their yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#000000")
_DASHES: Final = ("-", "--", "-.", ":")
_WIDTH, _GREY, _MOST_COLUMNS = 7.0, "0.45", 5
_FURTHEST_BUDGET = 10
_CURVE_NAMES = {"episode/return": "training return", "eval/return": "evaluation return"}
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "savefig.dpi": 200,
}


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


def pictures(ranking: Ranking, boards: Sequence[Ranking], curves: Curves) -> list[Picture]:
    """Draw a ranking's best groups. `boards` are the leaderboards of a suite's tasks."""
    ranked = [standing for standing in ranking.standings if standing.runs]
    shown = ranked[: len(_COLOURS)]
    cut = f" The first {len(shown)} of {len(ranked):,} groups are drawn." * (len(shown) < len(ranked))
    if any(0 < standing.seeds < ENOUGH_SEEDS for standing in shown):
        cut += f" * marks fewer than {ENOUGH_SEEDS} seeds."
    band = "Bands are pointwise 95% intervals."
    marks = "" if ranking.is_suite else "; dots are runs"
    marks += "; a dashed line is the goal" * (not ranking.is_suite and ranking.protocol.threshold is not None)
    marks += "; diamonds are published results" * bool(_published(ranking, shown))
    with _style():
        drawn = {
            "scores": (_scores(ranking, shown), f"Bars are 95% bootstrap intervals{marks}."),
            "curves": (_curves(ranking, shown, curves), f"The interquartile mean over runs. {band}"),
            "profiles": (_profiles(ranking, shown), f"Performance profiles and probability of improvement. {band}"),
        }
        for axis in AXES if boards else ():
            drawn[f"tasks-by-{axis}"] = (_tasks(boards, shown, curves, axis), f"Each task's interquartile mean. {band}")
        return [_saved(name, caption + cut, figure) for name, (figure, caption) in drawn.items() if figure]


@contextlib.contextmanager
def _style() -> Iterator[None]:
    """The user's own style is set aside, since with `text.usetex` it would run names through LaTeX."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _saved(name: str, caption: str, figure: Figure) -> Picture:
    if engine := figure.get_layout_engine():  # Left on, it would lay the figure out again for each format.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(png := io.BytesIO(), format="png")
    figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())


def _scores(ranking: Ranking, shown: Sequence[Standing]) -> Figure | None:
    if not any(standing.iqm for standing in shown):
        return None
    shown = [standing for standing in shown if standing.iqm]
    labels = [_label(standing) for standing in shown]
    published = _published(ranking, shown)
    labels += [f"{result.method}, {EngFormatter(sep='')(result.steps)} steps" for result in published]
    lines = max(1.3, *(label.count("\n") + 1 for label in labels))
    figure = Figure((_WIDTH, 0.85 + 0.15 * lines * len(labels)), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True, sharex=not ranking.is_suite)
    for axes, name, title in zip(panels, ("iqm", "mean", "median"), ("IQM", "Mean", "Median"), strict=True):
        for row, standing in enumerate(shown):
            _bar(axes, row, getattr(standing, name), _COLOURS[row])
            if not ranking.is_suite:
                runs = ranking.scores(standing)[0]
                axes.plot(runs, np.full(len(runs), row), ".", color="0.2", markersize=2, alpha=0.6)
        for row, result in enumerate(published, len(shown)):
            if (value := getattr(result, name, None)) is not None:
                axes.plot(value, row, "D", color=_GREY, markersize=3.5)
        if not ranking.is_suite and ranking.protocol.threshold is not None:
            axes.axvline(ranking.protocol.threshold, color=_GREY, linestyle="--", linewidth=0.7)
        axes.set(title=title, ylim=(len(labels) - 0.4, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(len(labels)), labels)
    for label in panels[0].get_yticklabels()[len(shown) :]:
        label.set_color(_GREY)
    panels[1].set_xlabel(_fitted(f"{_words(ranking.measure)}: {ranking.name}", 70))
    return figure


def _published(ranking: Ranking, shown: Sequence[Standing]) -> list[Published]:
    """A result after a hundred times the steps belongs in the table, but would only squeeze the figure."""
    steps = max((standing.steps or 0 for standing in shown if standing.iqm), default=0)
    return [result for result in ranking.published if result.steps <= _FURTHEST_BUDGET * steps]


def _bar(axes: Axes, row: int, estimate: Estimate, colour: str) -> None:
    if estimate.low is not None and estimate.high is not None:
        axes.fill_between([estimate.low, estimate.high], row - 0.3, row + 0.3, color=colour, alpha=0.45, linewidth=0)
    axes.plot([estimate.value] * 2, [row - 0.3, row + 0.3], color=colour, linewidth=1.8, solid_capstyle="butt")


def _curves(ranking: Ranking, shown: Sequence[Standing], curves: Curves) -> Figure | None:
    figure = Figure((_WIDTH, 2.5 + _legend_height(shown)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, axis in zip(panels, AXES, strict=True):
        unit = _time_unit(shown)
        if not _draw_curves(axes, ranking, _places(shown), curves, axis, unit[0]):
            return None
        axes.set_xlabel(_axis_name(shown, axis, unit[1]))
    panels[0].set_title(_fitted(ranking.name, 55), loc="left")
    metric = _curve_name(curves.metric(ranking))
    panels[0].set_ylabel(f"{metric}, {ranking.measure.removesuffix(' score')}" if ranking.is_suite else metric)
    _legend(figure, shown)
    return figure


def _tasks(boards: Sequence[Ranking], shown: Sequence[Standing], curves: Curves, axis: Axis) -> Figure | None:
    columns = min(len(boards), _MOST_COLUMNS)
    rows, below, unit = math.ceil(len(boards) / columns), 0.55 + _legend_height(shown), _time_unit(shown)
    height = (1.15 if columns == _MOST_COLUMNS else 1.7) * rows + below
    figure = Figure((_WIDTH, height))  # Laying out so many panels automatically takes longer than drawing them.
    margins = {"left": 0.095, "right": 0.98, "bottom": below / height, "top": 1 - 0.25 / height}
    grid, drawn = figure.add_gridspec(rows, columns, wspace=0.45, hspace=0.65, **margins), 0
    for index, board in enumerate(boards):
        axes = figure.add_subplot(grid[index])
        drawn += _draw_curves(axes, board, _places(shown), curves, axis, unit[0])
        name = board.protocol.subject.partition(":")[2] or board.protocol.subject
        axes.set_title(_fitted(name, 120 // columns), fontsize=7, pad=3, y=1)
        axes.tick_params(labelsize=6, length=2, pad=1.5)
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 2.5, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(3))
    figure.supxlabel(_axis_name(shown, axis, unit[1]), y=(below - 0.4) / height, fontsize=8)
    figure.supylabel(_curve_name(curves.metric(boards[0])), x=0.005, fontsize=8)
    _legend(figure, shown)
    return figure if drawn else None


def _draw_curves(axes: Axes, ranking: Ranking, places: Mapping[str, int], curves: Curves, axis: Axis, unit: int) -> int:
    drawn = 0
    for standing in ranking.standings:
        if standing.group in places and (curve := curves.of(ranking, standing, axis)):
            _line(axes, curve.x / (unit if axis == "seconds" else 1), curve.y, curve.band, places[standing.group])
            drawn += 1
    axes.set_xlim(left=0)
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return drawn


def _line(axes: Axes, x: np.ndarray, y: np.ndarray, band: Sequence[np.ndarray] | None, place: int) -> None:
    axes.plot(x, y, color=_COLOURS[place], linestyle=_DASHES[place % len(_DASHES)], marker="." if len(x) == 1 else "")
    if band:
        axes.fill_between(x, band[0], band[1], color=_COLOURS[place], alpha=0.18, linewidth=0)


def _profiles(ranking: Ranking, shown: Sequence[Standing]) -> Figure | None:
    places, whole = _places(shown), [standing for standing in shown if standing.iqm]
    pairs = [each for each in ranking.improvements if each.group in places and each.over in places]
    has_profiles = any(standing.runs > 1 for standing in whole)
    if not (pairs or has_profiles):
        return None
    figure = Figure((_WIDTH, 2.5 + _legend_height(shown)), layout="constrained")
    panels = iter(figure.subplots(1, has_profiles + bool(pairs), squeeze=False)[0])
    if has_profiles:
        _draw_profiles(next(panels), ranking, whole, places)
    if pairs:
        axes = next(panels)
        for row, each in enumerate(pairs):
            _bar(axes, row, each.probability, _COLOURS[places[each.group]])
        axes.axvline(0.5, color=_GREY, linestyle="--", linewidth=0.7)
        axes.set_yticks(range(len(pairs)), [f"{_letter(places[x.group])} > {_letter(places[x.over])}" for x in pairs])
        margin = 0.6 + max(0, 4 - len(pairs)) / 2
        axes.set(xlim=(-0.02, 1.02), ylim=(len(pairs) - 1 + margin, -margin), xlabel="probability of improvement")
        axes.tick_params(axis="y", length=0)
    figure.axes[0].set_title(_fitted(ranking.name, 55), loc="left")
    _legend(figure, shown, lettered=bool(pairs))
    return figure


def _draw_profiles(axes: Axes, ranking: Ranking, shown: Sequence[Standing], places: Mapping[str, int]) -> None:
    pooled = np.concatenate([task for standing in shown for task in ranking.scores(standing)])
    # On a suite, a few games far beyond human play would squeeze all the others into a corner.
    low, high = np.percentile(pooled, [2, 92] if ranking.is_suite and len(pooled) >= 50 else [0, 100])
    margin = 0.03 * (high - low) or 0.03 * abs(high) or 1
    thresholds = np.linspace(low - margin, high + margin, 150)
    profile = partial(aggregates.profile, thresholds=thresholds)
    for standing in shown:
        scores = ranking.scores(standing)
        band = aggregates.interval(profile, scores, replicates=PAIR_REPLICATES)
        _line(axes, thresholds, profile(scores), band, places[standing.group])
    axes.set(xlabel=f"{_words(ranking.measure)}, τ", ylabel="share of runs above τ", ylim=(-0.02, 1.02))
    axes.margins(x=0)


def _places(shown: Sequence[Standing]) -> dict[str, int]:
    return {standing.group: place for place, standing in enumerate(shown)}


def _letter(place: int) -> str:
    return chr(ord("A") + place)


def _time_unit(shown: Sequence[Standing]) -> tuple[int, str]:
    return time_unit(max((standing.seconds or 0 for standing in shown), default=0))


def _axis_name(shown: Sequence[Standing], axis: Axis, unit: str) -> str:
    if axis == "seconds":
        return f"training time ({unit})"
    kinds = {entry.is_offline for standing in shown for task in standing.entries for entry in task}
    return " or ".join("updates" if is_offline else "environment steps" for is_offline in sorted(kinds))


def _legend_columns(shown: Sequence[Standing]) -> int:
    longest = max((len(_fitted(standing.group, 100)) for standing in shown), default=0)
    rows = math.ceil(len(shown) / max(1, 115 // (longest + 12)))
    return math.ceil(len(shown) / rows) if rows else 1


def _legend_height(shown: Sequence[Standing]) -> float:
    return 0.18 * math.ceil(len(shown) / _legend_columns(shown))


def _legend(figure: Figure, shown: Sequence[Standing], *, lettered: bool = False) -> None:
    lines = [Line2D([], [], color=_COLOURS[i], linestyle=_DASHES[i % len(_DASHES)]) for i in range(len(shown))]
    labels = [f"{_letter(i)}: " * lettered + _fitted(x.group, 100) + _star(x) for i, x in enumerate(shown)]
    place: Any = "outside lower center" if figure.get_layout_engine() else "lower center"
    figure.legend(lines, labels, loc=place, ncols=_legend_columns(shown))


def _label(standing: Standing) -> str:
    return "\n".join(textwrap.wrap(_fitted(standing.group, 100) + _star(standing), 36))


def _star(standing: Standing) -> str:
    return "\N{NO-BREAK SPACE}*" * (0 < standing.seeds < ENOUGH_SEEDS)


def _fitted(text: str, width: int) -> str:
    text = legible(text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def _curve_name(metric: str) -> str:
    return _CURVE_NAMES.get(metric, legible(metric))


def _words(measure: str) -> str:
    return legible(measure).replace("_", " ")

"""A comparison as tables of text, which the terminal and the page both show."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from oneiro.reports.comparison import Comparison
from oneiro.reports.protocols import written
from oneiro.reports.rankings import ENOUGH_SEEDS, Estimate, Ranking, Standing

Table = list[tuple[str, ...]]
"""The first row is the header."""
_ABSENT = "-"


@dataclass(frozen=True)
class Section:
    title: str
    about: str
    tables: list[Table]
    notes: list[str] = field(default_factory=list)


def sections(comparison: Comparison, rankings: Sequence[Ranking]) -> list[Section]:
    """Return one for each of these rankings, then the sources that they cite, then the runs without a score."""
    cited = dict.fromkeys((result.source, result.protocol) for ranking in rankings for result in ranking.published)
    marks = {source: f"[{number}]" for number, source in enumerate(cited, 1)}
    found = [_section(ranking, marks) for ranking in rankings]
    if marks:
        about = "measured by their authors in their own ways, and never pooled with these runs"
        found.append(Section("published scores", about, [], [f"{mark} {x[0]}: {x[1]}" for x, mark in marks.items()]))
    if left_out := comparison.left_out:
        rows = [(x.name, x.status, comparison.groups.get(x.path, _ABSENT), x.reason) for x in left_out]
        found.append(Section("runs without a score", census(comparison), [[("run", "status", "group", "why"), *rows]]))
    return found


def census(comparison: Comparison) -> str:
    counts = Counter(entry.status for entry in comparison.runs)
    parts = [f"{counts.pop('finished', 0):,} with a score", *(f"{n:,} {status}" for status, n in counts.items())]
    return f"{len(comparison.runs):,} run{'s' * (len(comparison.runs) != 1)}: {', '.join(parts)}"


def legible(text: str) -> str:
    """Spell out line breaks and control characters, which a name from a run's files may hold."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _section(ranking: Ranking, marks: dict[tuple[str, str], str]) -> Section:
    protocol, scale = ranking.protocol, ranking.tasks[0].scale
    about = f"{ranking.measure}{'' if protocol.higher_is_better else ', lower is better,'} on {protocol.describe()}"
    if ranking.is_suite and scale:
        about += f"; normalised by {scale.source}"
    elif protocol.conditions and not ranking.is_suite:
        about += f"; the goal is {protocol.conditions}"
    tables = [_standings(ranking), _differences(ranking), _improvements(ranking), _published(ranking, marks)]
    return Section(ranking.name, about, [_trimmed(table) for table in tables if len(table) > 1], ranking.notes)


def _standings(ranking: Ranking) -> Table:
    scale = None if ranking.is_suite else ranking.tasks[0].scale
    header = ("", "group", "runs", "IQM (95%)", "mean (95%)", "median (95%)", f"{scale.name} IQM" if scale else "")
    rows: Table = [(*header, "goal met", "steps", "time")]
    decimals = _decimals([each.iqm.value for each in ranking.standings if each.iqm])
    for each in ranking.standings:
        place = 1 + sum(_is_ahead(ranking, other, each) for other in ranking.standings)
        runs = f"{each.runs:,}" + f" of {each.runs + each.unscored:,}" * bool(each.unscored)
        rows.append(
            (
                str(place) if each.iqm else _ABSENT,
                each.group,
                runs + " *" * (0 < each.seeds < ENOUGH_SEEDS),
                *(_estimate(estimate, decimals) for estimate in (each.iqm, each.mean, each.median)),
                f"{scale(each.iqm.value):.3f}" if scale and each.iqm else _ABSENT,
                _ABSENT if each.passed is None else f"{each.passed:,} of {each.runs:,}",
                _ABSENT if each.steps is None else f"{each.steps:,.0f}",
                _duration(each.seconds),
            )
        )
    return rows


def _is_ahead(ranking: Ranking, first: Standing, second: Standing) -> bool:
    if not (first.iqm and second.iqm):
        return False
    return (
        first.iqm.value > second.iqm.value if ranking.protocol.higher_is_better else first.iqm.value < second.iqm.value
    )


def _differences(ranking: Ranking) -> Table:
    """Give in full the settings of each group whose name does not."""
    rows: Table = [("group", "settings that differ")]
    for each in ranking.standings if not ranking.suite else ():
        if len(each.differences) > each.group.count("=") and len(ranking.standings) > 1:
            rows.append((each.group, " ".join(f"{key}={written(x)}" for key, x in each.differences.items())))
    return rows


def _improvements(ranking: Ranking) -> Table:
    rows = [(each.group, each.over, _estimate(each.probability, 2)) for each in ranking.improvements]
    return [("a run of", "beats one of", "with probability (95%)"), *rows]


def _published(ranking: Ranking, marks: dict[tuple[str, str], str]) -> Table:
    scale = None if ranking.is_suite else ranking.tasks[0].scale
    rows: Table = [("published", "seeds", "mean", "median", scale.name if scale else "", "steps")]
    decimals = _decimals([each.mean for each in ranking.published])
    for each in ranking.published:
        spread = "" if each.deviation is None else f" ± {each.deviation:,.{decimals}f}"
        rows.append(
            (
                f"{each.method} {marks[each.source, each.protocol]}",
                str(each.seeds or _ABSENT),
                f"{each.mean:,.{decimals}f}{spread}",
                _ABSENT if each.median is None else f"{each.median:,.{decimals}f}",
                f"{scale(each.mean):.3f}" if scale else _ABSENT,
                f"{each.steps:,}",
            )
        )
    return rows


def _trimmed(table: Table) -> Table:
    columns: Iterator[tuple[str, ...]] = (x for x in zip(*table, strict=True) if set(x[1:]) != {_ABSENT})
    return list(zip(*columns, strict=True))


def _decimals(values: Sequence[float]) -> int:
    """Give a table's typical number four digits, or three below 1."""
    magnitude = math.floor(math.log10(statistics.median_low([abs(value) for value in values if value] or [1])))
    return min(max(0, 3 - magnitude - (magnitude < 0)), 9)


def _estimate(estimate: Estimate | None, decimals: int) -> str:
    if estimate is None:
        return _ABSENT
    numbers = [x for x in (estimate.value, estimate.low, estimate.high) if x is not None]
    value, *bounds = (f"{number:z,.{decimals}f}" for number in numbers)
    return f"{value} ({bounds[0]} to {bounds[1]})" if bounds else value


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return _ABSENT
    unit, name = time_unit(seconds)
    return f"{seconds / unit:,.1f} {name}"


def time_unit(seconds: float) -> tuple[int, str]:
    return (3600, "h") if seconds > 3 * 3600 else (60, "min") if seconds > 180 else (1, "s")

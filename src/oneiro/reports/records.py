"""A comparison as plain data: one JSON object, and flat tables for spreadsheets."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from oneiro.reports.comparison import Comparison
from oneiro.reports.curves import AXES, Curves
from oneiro.reports.entries import Entry
from oneiro.reports.protocols import canonical
from oneiro.reports.rankings import ENOUGH_SEEDS, Ranking, Standing
from oneiro.runs.sheets import flatten

FORMAT = 1
Record = dict[str, Any]
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r", "\n")


def to_data(comparison: Comparison) -> Record:
    boards = {board.protocol.key: board.name for board in comparison.leaderboards}
    return {
        "format": FORMAT,
        "leaderboards": [_ranking(ranking) for ranking in comparison.leaderboards],
        "suites": [_ranking(ranking) for ranking in comparison.suites],
        "runs": [_run(entry, comparison, boards) for entry in comparison.runs],
    }


def _run(entry: Entry, comparison: Comparison, boards: Mapping[str, str]) -> Record:
    return {
        "run": entry.name,
        "status": entry.status,
        "reason": entry.reason or None,
        "leaderboard": entry.protocol and boards[entry.protocol.key],
        "group": comparison.groups.get(entry.path),
        "seed": entry.settings.get("seed"),
        "score": entry.score,
        "passed": entry.passed,
        "steps": entry.steps,
        "seconds": entry.seconds,
    }


def _ranking(ranking: Ranking) -> Record:
    return {
        "name": ranking.name,
        "measure": ranking.measure,
        "tasks": [asdict(task.protocol) | {"scale": task.scale and asdict(task.scale)} for task in ranking.tasks],
        "groups": [_standing(ranking, standing) for standing in ranking.standings],
        "improvements": [asdict(each) for each in ranking.improvements],
        "published": [asdict(each) for each in ranking.published],
        "notes": ranking.notes,
    }


def _standing(ranking: Ranking, standing: Standing) -> Record:
    plain = ("group", "runs", "unscored", "seeds", "passed", "steps", "seconds")
    record = {name: getattr(standing, name) for name in plain} | {"too_few_seeds": standing.seeds < ENOUGH_SEEDS}
    for name in ("iqm", "mean", "median"):
        record[name] = (estimate := getattr(standing, name)) and asdict(estimate)
    scale = None if ranking.is_suite else ranking.tasks[0].scale
    normalised = scale(standing.iqm.value) if scale and standing.iqm else None
    return record | {"normalised_iqm": normalised, "differences": standing.differences}


def flat_tables(data: Record) -> Iterator[tuple[str, list[Record]]]:
    yield "runs", data["runs"]
    for part in ("groups", "improvements", "published"):
        rankings = [*data["suites"], *data["leaderboards"]]
        rows = [{"ranking": each["name"], "measure": each["measure"]} | row for each in rankings for row in each[part]]
        yield part, [flatten({key: x for key, x in row.items() if x not in (None, {})}) for row in rows]


def curve_rows(rankings: Iterable[Ranking], curves: Curves) -> Iterator[Record]:
    for ranking in rankings:
        for standing, axis in itertools.product(ranking.standings, AXES):
            if curve := curves.of(ranking, standing, axis):
                about = {"ranking": ranking.name, "group": standing.group, "metric": curves.metric(ranking), "by": axis}
                for point in np.column_stack([curve.x, curve.y, *(curve.band or ())]).tolist():
                    yield about | dict(zip(("x", "iqm", "low", "high"), point, strict=False))


def to_csv(records: Iterable[Record]) -> str:
    records, text = list(records), io.StringIO()
    columns = list(dict.fromkeys(key for record in records for key in record))
    rows: list[list[Any]] = [columns, *([record.get(key) for key in columns] for record in records)]
    # Every text is quoted, so that a spreadsheet that splits at semicolons starts no new cell inside one.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that looks like a formula, unless it starts with an apostrophe."""
    if isinstance(value, list | dict):
        return canonical(value)
    is_formula = isinstance(value, str) and (
        value.startswith(_FORMULA_SIGNS) or value.lstrip().startswith(_FORMULA_SIGNS)
    )
    return f"'{value}" if is_formula else value

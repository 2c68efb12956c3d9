"""`oneiro compare`."""

from pathlib import Path

from oneiro.cli.output import Answer, table
from oneiro.reports.tables import Section, census, legible, sections
from oneiro.reports.writing import compare_and_write


def compare(
    paths: list[str], out: str | None, metric: str | None, curve: str | None, ignore: list[str], bounds: str | None
) -> Answer:
    comparison, data = compare_and_write(paths, out, metric, curve, ignore, bounds)
    parts = [_text(section) for section in sections(comparison, [*comparison.leaderboards, *comparison.suites])]
    parts += [] if comparison.left_out else [census(comparison)]
    parts += [] if out is None else [f"wrote {Path(out, 'report.html')}, with figures and CSV files beside it"]
    return Answer(data, "\n\n".join(parts))


def _text(section: Section) -> str:
    tables = [table([tuple(map(legible, row)) for row in rows], "  ") for rows in section.tables]
    notes = "\n".join(f"  {legible(note)}" for note in section.notes)
    return "\n\n".join(filter(None, [f"{legible(section.title)}\n  {legible(section.about)}", *tables, notes]))

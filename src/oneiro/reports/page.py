"""The report as one HTML file, with its figures inside, no script, and nothing to fetch."""

import base64
import html
from collections.abc import Mapping, Sequence

from oneiro.core.version import VERSION
from oneiro.reports.comparison import Comparison
from oneiro.reports.figures import Picture
from oneiro.reports.rankings import REPLICATES
from oneiro.reports.tables import Section, Table, census, legible, sections

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Comparison of runs</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 68rem; margin: 2rem auto; }
body { padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin: 2.5rem 0 0.2rem; padding-top: 1rem; border-top: 1px solid #d0d7de; font-size: 1.25rem; }
a { color: #0072b2; } nav a { margin-right: 0.8rem; display: inline-block; }
.about, figcaption { color: #57606a; margin: 0.2rem 0; }
.table { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; border-block: 1.5px solid; }
th, td { text-align: left; vertical-align: top; padding: 0.25rem 1.1rem 0.25rem 0; }
th { border-bottom: 1px solid; white-space: nowrap; } td.short { white-space: nowrap; }
.note { margin: 0.3rem 0; padding-left: 0.6rem; border-left: 3px solid #e69f00; font-size: 14px; }
figure { margin: 1.5rem 0; break-inside: avoid; font-size: 14px; } img { width: 100%; max-width: 56rem; }
</style>
<h1>Comparison of runs</h1>"""
_METHOD = f"""A run's score is the evidence of its best checkpoint, on seeds that neither training nor the choice
of that checkpoint saw. IQM is the mean of the middle half of the runs. Intervals are 95% percentile intervals from
{REPLICATES:,} bootstrap replicates, which draw runs within each task."""
_LONGEST_UNBROKEN = 34


def to_html(comparison: Comparison, pictures: Mapping[str, Sequence[Picture]]) -> str:
    """`pictures` are by the name of their ranking."""
    rankings = [*comparison.suites, *comparison.leaderboards]
    found = sections(comparison, rankings)
    links = "".join(f'<a href="#s{number}">{_text(section.title)}</a> ' for number, section in enumerate(found))
    parts = [_HEAD, f"<p><b>{_text(census(comparison))}.</b> {_METHOD}</p>", f"<nav>{links}</nav>"]
    for number, section in enumerate(found):
        parts += _section(number, section, pictures.get(section.title, ()) if number < len(rankings) else ())
    return "\n".join([*parts, f'<p class="about">Written by oneiro {VERSION}.</p>', "</html>\n"])


def _section(number: int, section: Section, pictures: Sequence[Picture]) -> list[str]:
    parts = [f'<h2 id="s{number}">{_text(section.title)}</h2>', f'<p class="about">{_text(section.about)}</p>']
    parts += [_table(table) for table in section.tables]
    parts += [f'<p class="note">{_text(note)}</p>' for note in section.notes]
    for picture in pictures:
        source, caption = base64.b64encode(picture.png).decode(), _text(picture.caption)
        image = f'<img alt="{picture.name}" src="data:image/png;base64,{source}">'
        parts.append(f"<figure>{image}<figcaption>{caption}</figcaption></figure>")
    return parts


def _table(table: Table) -> str:
    def cell(text: str) -> str:
        return ('<td class="short">' if len(text) <= _LONGEST_UNBROKEN else "<td>") + f"{_text(text)}</td>"

    header = "".join(f"<th>{_text(text)}</th>" for text in table[0])
    rows = "\n".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in table[1:])
    return f'<div class="table"><table><tr>{header}</tr>\n{rows}</table></div>'


def _text(text: str) -> str:
    return html.escape(legible(text))

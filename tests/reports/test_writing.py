import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import pytest

from oneiro import compare

NAMES = ["=1+1", "<script>alert(1)</script>", r"$\nonsense{$ [bold] 名", "_two\nlines\x1b[2J"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def rows(name):
    with Path("report", name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("oneiro.reports.figures.pictures", lambda *_: [])


def test_names_stay_text_in_the_terminal_the_tables_the_figures_and_the_page(runs, oneiro):
    for number, name in enumerate(NAMES):
        runs(number, [-number, -number - 0.5], {"algo.name": name, "goal.name": "../$_$<b>"})
    runs("\udcff", [0], {"seed": 7}, status="failed", reason="@SUM(A1) <img src=x>")
    with matplotlib.rc_context({"text.usetex": True}):
        result = oneiro("compare runs --out report")
    spelled = [*NAMES[:3], r"_two\nlines\x1b[2J"]
    assert (result.status, result.err) == (0, "")
    assert all(name in result.out for name in spelled)
    assert "9 runs: 8 with a score, 1 failed" in result.out

    page = Page("report/report.html")
    assert all(name in page.text for name in [*spelled, "@SUM(A1) <img src=x>", "../$_$<b>"])
    assert "script" not in page.tags
    assert "diamonds" not in page.text
    assert {address[:15] for address in page.addresses if not address.startswith("#")} == {"data:image/png;"}

    assert [(row["group"], row["mean.value"]) for row in rows("groups.csv")[:2]] == [
        ("'=1+1", "-0.25"),
        (NAMES[1], "-1.25"),
    ]
    assert rows("runs.csv")[-1]["reason"].startswith("'@SUM")
    figures = {path.name.rpartition("-")[2]: path.read_bytes() for path in Path("report/figures").iterdir()}
    assert set(figures) == {f"{name}.{kind}" for name in ("scores", "curves", "profiles") for kind in ("png", "pdf")}
    assert b"/Type3" not in figures["scores.pdf"]


@pytest.mark.usefixtures("no_figures")
def test_curves_go_by_simulator_step_and_by_time_and_hold_the_last_value_of_a_run_that_ended(runs):
    runs("long", [4], {"env.action_repeat": 2}, rows=[(10, 1, 0), (500, 50, 1)])
    runs("short", [2], {"env.action_repeat": 2, "seed": 1}, rows=[(10, 1, 0), (20, 2, 1)])
    compare("runs", out="report")
    points = {
        (row["by"], float(row["x"])): [float(row[x]) for x in ("low", "iqm", "high")] for row in rows("curves.csv")
    }
    assert points["steps", 1000] == points["seconds", 50] == [2, 3, 4]
    assert points["seconds", 8] == pytest.approx([4 / 7, 1 + 2 / 7, 2])


def test_a_suite_is_drawn_on_its_normalised_scale_and_task_by_task(runs):
    for number in range(5):
        runs(number, [100 * number], {"env.id": f"dmc:task-{number}"})
    files = compare("runs", out="report")["files"]
    assert {"figures/1-dmc-5-tasks-tasks-by-steps.pdf", "figures/1-dmc-5-tasks-curves.png"} <= set(files)
    assert [row["iqm"] for row in rows("curves.csv") if row["ranking"] == "dmc, 5 tasks"][-1].startswith("0.2")


@pytest.mark.usefixtures("no_figures")
def test_writing_again_replaces_the_earlier_report_and_nothing_else(runs):
    runs("a", [1], {"env.id": "CartPole-v1"})
    (other,) = runs("b", [1])
    compare("runs", out="report")
    assert rows("published.csv")[0]["source"]
    Path("report/notes.csv").write_text("mine")
    data = compare(other, out="report")
    assert json.loads(Path("report/comparison.json").read_text()) == data
    assert {path.name for path in Path("report").iterdir()} == {*data["files"], "comparison.json", "notes.csv"}
    assert "published.csv" not in data["files"]


def test_runs_that_all_failed_still_give_a_report(runs, oneiro):
    runs("a", [0, 0], status="failed", reason="the motor burnt out")
    result = oneiro("compare runs --out report")
    assert result.status == 0
    assert "0 of 2" in result.out
    assert Page("report/report.html").text.count("the motor burnt out") == 2

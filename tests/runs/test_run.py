"""Opening a run, whole or damaged."""

import sys
from pathlib import Path

import pytest

import oneiro
from tests.runs import toys
from tests.runs.outcome import edit_json


@pytest.mark.parametrize(("checkpoint", "action"), [("best", 8), ("latest", 3), (20, 8), (40, 3)])
def test_an_agent_comes_from_the_chosen_checkpoint(run, checkpoint, action):
    assert oneiro.load(run).agent(checkpoint=checkpoint).act([0.5]) == action


def test_the_best_checkpoint_is_known_before_there_is_evidence(run):
    (run / "evidence.json").unlink()
    loaded = oneiro.load(run)
    assert (loaded.agent().act([0.5]), loaded.passed, loaded.mean_return) == (8, None, None)


def test_a_pruned_checkpoint_is_answered_with_those_that_remain(run):
    with pytest.raises(oneiro.OneiroError, match="choose from best, latest, 20, 40, 50, 60"):
        oneiro.load(run).agent(checkpoint=30)


def test_a_mistyped_run_gets_the_nearest_one(run):
    with pytest.raises(oneiro.OneiroError, match=r"no run at runn\ndid you mean run\?"):
        oneiro.load("runn")


@pytest.mark.parametrize("content", [b"", b"\xff\x00\xfe\x80", b"[]", b'{"format": "one"}', b'{"format": 1}'])
@pytest.mark.parametrize("name", ["run.json", "config.yaml", "evidence.json"])
def test_a_ruined_file_is_named(run, name, content):
    (run / name).write_bytes(content)
    with pytest.raises(oneiro.OneiroError, match=name):
        oneiro.load(run).agent()


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("run.json", "reason", ["steps"]),
        ("run.json", "spaces", {"obs": 1, "action": 2}),
        ("evidence.json", "checkpoint", 20),
        ("evidence.json", "mean_return", "8"),
        ("evidence.json", "interval", [8]),
    ],
)
def test_a_value_of_the_wrong_type_is_named(run, name, key, value):
    edit_json(run / name, lambda values: values.update({key: value}))
    with pytest.raises(oneiro.OneiroError, match=key):
        oneiro.load(run).agent()


def test_damaged_evidence_is_gathered_again_as_its_error_says(run, original):
    (run / "evidence.json").write_text("{")
    with pytest.raises(oneiro.OneiroError, match="delete it, and `oneiro resume run`"):
        oneiro.resume(run)
    (run / "evidence.json").unlink()
    assert oneiro.resume(run, quiet=True).evidence == oneiro.load(original).evidence


def test_only_whole_rows_of_metrics_are_read(run):
    with (run / "metrics.jsonl").open("ab") as file:
        file.write(b'\x00\x00\n7\n{"loss": 1}\n{"step": 70, "epi')
    assert [row["step"] for row in oneiro.load(run).metrics()] == [10, 20, 30, 40, 50, 60]


@pytest.mark.parametrize("module", ["planted", "run.planted"])
def test_code_inside_a_strangers_run_is_never_imported(run, module, monkeypatch):
    ran = Path("ran").resolve()
    (run / "planted.py").write_text(f"open({str(ran)!r}, 'w').close()")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(toys.ECHO, f"{module}:Echo"))
    monkeypatch.setattr(sys, "path", sys.path[:])
    run = run.resolve()
    monkeypatch.chdir(run if module == "planted" else run.parent)
    assert oneiro.load(run).agent().act([0.5]) == 8
    uses = (
        lambda: oneiro.evaluate(run),
        lambda: oneiro.resume(run, steps=99),
        lambda: oneiro.train(run / "config.yaml"),
    )
    for use in uses:
        with pytest.raises(oneiro.OneiroError, match="planted"):
            use()
    assert not ran.exists()

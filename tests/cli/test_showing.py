"""`oneiro show`."""

from pathlib import Path

from tests.runs.outcome import edit_json


def test_show_gives_a_runs_summary_and_curve(oneiro, run):
    text, data = oneiro("show run").out, oneiro("show run --json").data
    for part in ("finished at step 60", "mean return 8", "checkpoint at step 20", "met: mean_return ≥ 7 (high)", "█"):
        assert part in text
    assert (data["curve"]["step"], data["config"]["algo"]["script"]) == ([10, 20, 30, 40, 50, 60], [1, 8, 3])


def test_show_describes_a_run_that_was_killed_before_it_saved_or_logged(oneiro, run):
    for name in ("evidence.json", "metrics.jsonl", "checkpoints"):
        (run / name).rename(name)
    edit_json(run / "run.json", lambda info: info.update(status="running", reason=None))
    assert "killed at step 0" in oneiro("show run").out


def test_show_draws_a_curve_of_one_usable_row(oneiro, run):
    (run / "metrics.jsonl").write_text('{"step": 1, "episode/return": 2}\n{"step": 2, "episode/return": "x"}\n')
    assert "steps 1 to 1" in oneiro("show run").out


def test_text_from_a_run_cannot_drive_the_terminal(oneiro, run):
    edit_json(run / "run.json", lambda info: info.update(reason="\x1b[2Jgone"))
    assert r"\x1b[2Jgone" in oneiro("show run").out


def test_show_prints_a_recipe_as_a_file_that_means_the_same(oneiro):
    line = "show cartpole seed=5 algo.learning_rate.start=1e-4 description=café"
    Path("shown.yaml").write_text(oneiro(line).out, encoding="utf-8")
    data = oneiro(f"{line} --json").data
    assert (data["seed"], data["goal"]["name"]) == (5, "cartpole")
    assert oneiro("show shown.yaml --json").data == data


def test_the_schema_documents_every_setting_and_resolves_its_references(oneiro):
    result = oneiro("show ppo --schema")
    schema = result.data
    algo = schema["properties"]["algo"]["anyOf"][1]["properties"]
    assert algo.keys() == oneiro("show ppo --json").data["algo"].keys()
    assert all("description" in setting for name, setting in algo.items() if name != "name")
    assert {part.partition('"')[0] for part in result.out.split("#/$defs/")[1:]} <= schema["$defs"].keys()
    assert "description" in schema["$defs"]["EnvSettings"]["properties"]["id"]
    assert "maximum" in schema["$defs"]["Goal"]["properties"]["episodes"]
    assert oneiro("show ppo --schema --json").data == schema

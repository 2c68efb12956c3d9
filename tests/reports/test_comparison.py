import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import oneiro
from oneiro import OneiroError, compare
from oneiro.reports import references
from oneiro.runs import folder
from oneiro.sweeps.manifest import Manifest, Trial
from tests.runs import toys
from tests.runs.outcome import edit_json


def groups(ranking):
    return {group["group"]: group for group in ranking["groups"]}


def statuses(data):
    return {Path(run["run"]).name: run["status"] for run in data["runs"]}


def atari(game, **settings):
    return {"env.id": f"atari:{game}", "env.kwargs.protocol": "100k"} | settings


def test_real_runs_are_ranked_by_their_evidence(run):
    goal = {"name": "high", "episodes": 6, "at_least": {"mean_return": 7}}
    toys.train("low", algo={"script": [2]}, trainer={"eval_every": 10, "eval_episodes": 2, "keep": 9}, goal=goal)
    (board,) = compare("low", oneiro.load(run))["leaderboards"]
    assert [(x["group"], x["iqm"]["value"], x["passed"], x["steps"]) for x in board["groups"]] == [
        ("toy script=[1,8,3]", 8, 1, 60),
        ("toy script=[2]", 2, 0, 60),
    ]
    assert board["tasks"][0]["env"] == oneiro.load(run).evidence["env"]


def test_an_extended_run_is_grouped_by_its_new_budget(run):
    shutil.copytree(run, "longer")
    oneiro.resume("longer", steps=70, quiet=True)
    assert set(groups(compare(".")["leaderboards"][0])) == {"toy steps=60", "toy steps=70"}


def test_a_run_whose_summary_lacks_its_free_settings_is_read_from_its_config(run):
    expected = compare(run)
    edit_json(run / "run.json", lambda info: info.pop("free_settings"))
    assert compare(run) == expected


def test_seeds_form_a_group_with_its_aggregates(runs):
    runs("a", [1, 2, 3, 4, 5, 6, 7, 100], {"algo.lanes": 4})
    runs("b", [5, 5, 5], {"algo.lanes": 8})
    (board,) = compare("runs")["leaderboards"]
    first, second = board["groups"]
    assert (first["group"], first["differences"], first["too_few_seeds"]) == ("toy lanes=8", {"algo.lanes": 8}, True)
    assert [second[name]["value"] for name in ("iqm", "mean", "median")] == [4.5, 16, 4.5]
    assert (second["runs"], second["passed"], second["seconds"], second["too_few_seeds"]) == (8, 2, 5, False)
    assert second["mean"]["low"] < 5 < 30 < second["mean"]["high"]
    assert board["improvements"][0]["probability"]["value"] == 4.5 / 8
    assert "too few seeds" in board["notes"][0]


def test_a_single_run_has_no_interval(run):
    assert compare(run)["leaderboards"][0]["groups"][0]["iqm"] == {"value": 8, "low": None, "high": None}


def test_the_order_of_the_runs_changes_no_figure(runs):
    paths = runs("a", [3, 1, 4, 1.5, 9, 2.6])
    assert compare(*paths)["leaderboards"] == compare(*reversed(paths))["leaderboards"]


def test_a_name_tells_a_group_from_those_of_its_own_algorithm(runs):
    runs("a", [3], {"algo.name": "dqn", "algo.epsilon": 0.1, "steps": 99})
    runs("b", [2], {"algo.rate": 0.00012341})
    runs("c", [1], {"algo.rate": 0.00012342})
    found = groups(compare("runs")["leaderboards"][0])
    assert list(found) == ["dqn", "toy rate=0.0001234", "toy rate=0.0001234 #2"]
    assert found["dqn"]["differences"] == {"steps": 99}


def test_an_ignored_setting_splits_no_group(runs):
    runs("a", [1], {"start_from": "/one"})
    runs("b", [3], {"start_from": "/two", "seed": 1})
    assert len(compare("runs")["leaderboards"][0]["groups"]) == 2
    assert groups(compare("runs", ignore="start_from")["leaderboards"][0])["toy"]["mean"]["value"] == 2


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"goal.actions": "sampled"}, "actions"),
        ({"goal.episodes": 7}, "episodes"),
        ({"goal.max_steps": 3}, "max_steps"),
        ({"goal.first_seed": 9}, "first_seed"),
        ({"goal.at_least.mean_return": 1}, "conditions"),
        ({"env.kwargs.bonus": 5}, "kwargs.bonus"),
        ({"env.time_limit": 2}, "time_limit"),
        ({"env.task.failure.when": ["fell"]}, "task.failure.when"),
    ],
)
def test_evidence_from_different_protocols_is_never_pooled(runs, settings, named):
    runs("a", [1, 2])
    runs("b", [3, 4], settings)
    data = compare("runs", ignore="env")
    assert sorted(board["groups"][0]["mean"]["value"] for board in data["leaderboards"]) == [1.5, 3.5]
    assert f"the protocols differ in {named}" in data["leaderboards"][1]["notes"][-1]
    assert data["suites"] == []


def test_how_an_agent_trained_is_no_part_of_the_protocol(runs):
    problem = {"goal.env.id": "CartPole-v1"}
    runs("a", [1], problem | {"env.id": "CartPole-v1", "env.time_limit": 50})
    runs("b", [2], problem | {"env.id": "compiled:CartPole-v1", "env.task.rewards.alive.scale": 1})
    runs("c", [3], {"env.id": "dream:/model"}, original_env={"id": "CartPole-v1", "kwargs": {}, "task": None})
    (board,) = compare("runs")["leaderboards"]
    assert len(board["groups"]) == 3


def test_a_goal_is_ranked_by_its_own_metric_and_another_can_be_chosen(runs):
    for name, score, kills in (("a", 9, 1), ("b", 1, 5)):
        (path,) = runs(name, [score], {"algo.name": name, "goal.rank_by": "mean_kills"})
        edit_json(path / "evidence.json", lambda evidence, kills=kills: evidence.update(metrics={"mean_kills": kills}))
    assert list(groups(compare("runs")["leaderboards"][0])) == ["b", "a"]
    assert list(groups(compare("runs", metric="mean_return")["leaderboards"][0])) == ["a", "b"]


def test_on_recordings_losses_rank_within_an_algorithm_and_predictions_across_them(runs):
    for name, algorithm, loss, psnr in (("a", "one", 2.0, 30.0), ("b", "one", 1.0, 20.0), ("c", "two", 0.0, 25.0)):
        settings = {"data.use": "train", "data.path": "/clips", "algo.name": algorithm, "algo.size": name}
        (path,) = runs(name, [0], settings, has_env=name == "c")
        held = {"episodes": [], "mean_return": None, "passed": None, "held_out": {"loss": loss, "psnr": [50, psnr]}}
        edit_json(path / "evidence.json", lambda evidence, held=held: evidence.update(held))
    boards = compare("runs")["leaderboards"]
    assert [list(groups(board)) for board in boards] == [["one size=b", "one size=a"], ["two"]]
    assert boards[0]["improvements"][0]["probability"]["value"] == 1
    assert [any("lower loss" in note for note in board["notes"]) for board in boards] == [True, False]
    (board,) = compare("runs", metric="psnr")["leaderboards"]
    assert [group["mean"]["value"] for group in board["groups"]] == [30, 25, 20]


def test_every_run_without_a_score_is_listed_and_counted_against_its_group(runs):
    good, torn, lost, nameless, odd, infinite = runs("a", [1, 2, 3, 4, 5, float("inf")])
    (torn / "evidence.json").write_text("{")
    (lost / "evidence.json").unlink()
    (nameless / "run.json").rename(nameless / "config.yaml")
    edit_json(odd / "run.json", lambda info: info["fixed_settings"].update({"goal.episodes": "many"}))
    shutil.copytree(good, "runs/copy")
    runs("failed", [0], {"seed": 10}, status="failed", reason="loss became nan\nlower the rate")
    runs("stopped", [0], {"seed": 11}, status="interrupted")
    _, held = runs("open", [0, 0], {"seed": 12}, status="running")
    with folder.hold(held):
        data = compare("runs", good)
    assert statuses(data) == {
        good.name: "finished",
        **dict.fromkeys((torn.name, lost.name, nameless.name, odd.name), "damaged"),
        infinite.name: "unscored",
        "copy": "repeat",
        "failed-0": "failed",
        "stopped-0": "interrupted",
        "open-0": "killed",
        "open-1": "running",
    }
    assert len(data["runs"]) == 11
    assert "loss became nan" in [run["reason"] for run in data["runs"]]
    (board,) = data["leaderboards"]
    assert [(group["runs"], group["unscored"]) for group in board["groups"]] == [(1, 7)]
    assert "flatters" in board["notes"][1]


def test_a_sweeps_trials_are_listed_even_without_a_folder(runs):
    runs("a", [1])
    runs("pruned", [0], {"seed": 1}, status="interrupted")
    runs("died", [0], {"seed": 2}, status="running")
    ends = {"a-0": "planned", "pruned-0": "pruned", "died-0": "failed", "later": "planned", "refused": "failed"}
    trials = [Trial(name=name, settings={"seed": n}, seed=n, status=ends[name]) for n, name in enumerate(ends)]
    Path("runs/sweep.json").write_text(Manifest(trials=trials).to_text())
    data = compare("runs")
    assert statuses(data) == ends | {"a-0": "finished", "later": "missing"}
    assert data["leaderboards"][0]["groups"][0]["unscored"] == 4
    assert compare(*sorted(Path("runs").iterdir())) == data
    Path("runs/sweep.json").write_text("[")
    assert statuses(compare("runs"))["sweep.json"] == "damaged"


def test_a_loop_of_links_is_searched_once(runs):
    runs("a", [1, 2])
    Path("runs/again").symlink_to(Path("runs").absolute())
    assert len(compare("runs")["runs"]) == 2


def test_the_scores_of_iris_give_its_published_human_normalised_mean_and_median(runs):
    for row in csv.DictReader((Path(references.__file__).parent / "published/scores.csv").read_text().splitlines()):
        if row["study"] == "iris":
            runs(row["env"][6:], [float(row["mean"])], atari(row["env"][6:]), steps=100_000)
    (suite,) = compare("runs")["suites"]
    ours, theirs = suite["groups"][0], next(each for each in suite["published"] if each["method"] == "IRIS")
    assert (suite["name"], suite["measure"]) == ("atari, 26 tasks", "human-normalised score")
    assert (ours["mean"]["value"], ours["median"]["value"]) == pytest.approx((1.046, 0.289), abs=5e-4)
    assert (theirs["mean"], theirs["median"]) == pytest.approx((1.046, 0.289), abs=5e-4)
    assert "eloialonso/iris" in theirs["source"]
    assert "no sticky actions" in theirs["protocol"]


def test_a_group_that_lacks_a_task_is_not_ranked_over_the_suite(runs):
    runs("a-pong", [14.6], atari("pong"))
    runs("a-freeway", [0], atari("freeway"))
    runs("b-pong", [21], atari("pong", **{"algo.name": "lucky"}))
    (suite,) = compare("runs")["suites"]
    assert [(group["group"], group["mean"] and group["mean"]["value"]) for group in suite["groups"]] == [
        ("toy", pytest.approx(0.5)),
        ("lucky", None),
    ]
    assert "lucky is not ranked: it has no score on atari:freeway" in suite["notes"]


def test_raw_scores_of_different_tasks_are_aggregated_only_with_bounds(runs):
    for name, scores in (("toy", (5, 300)), ("other", (4, 100))):
        for env, score in zip(("Near-v0", "Far-v0"), scores, strict=True):
            runs(name + env, [score], {"env.id": env, "algo.name": name})
    (suite,) = compare("runs")["suites"]
    assert [group["iqm"] for group in suite["groups"]] == [None, None]
    assert suite["improvements"] == [
        {"group": "other", "over": "toy", "probability": {"value": 0, "low": None, "high": None}}
    ]
    Path("bounds.csv").write_text("env,low,high\nNear-v0,0,10\nFar-v0,100,300\n", encoding="utf-8-sig")
    assert [x["mean"]["value"] for x in compare("runs", bounds="bounds.csv")["suites"][0]["groups"]] == [0.75, 0.2]


@pytest.mark.parametrize(
    ("settings", "steps", "expected"),
    [
        ({"env.id": "atari:pong"}, 60, {("DreamerV2", 50_000_000), ("DreamerV3 (2024)", 50_000_000)}),
        (
            {"env.id": "dmc:walker-walk", "env.action_repeat": 2},
            240_000,
            {("DreamerV3 (2023)", 500_000), ("TD-MPC2", 500_000)},
        ),
        ({"env.id": "procgen:bigfish", "env.kwargs.difficulty": "easy"}, 60, {("PPO (CleanRL)", 25_000_000)}),
        ({"env.id": "Pendulum-v1", "env.kwargs.g": 1}, 60, set()),
        ({"env.id": "atari:pong", "env.time_limit": 100}, 60, set()),
    ],
)
def test_published_scores_are_those_under_the_same_rules_at_the_nearest_budget(runs, settings, steps, expected):
    runs("a", [1], settings, steps=steps)
    assert {(each["method"], each["steps"]) for each in compare("runs")["leaderboards"][0]["published"]} == expected


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (["rnus"], {}, "there is nothing at rnus\ndid you mean runs?"),
        (["empty"], {}, "there are no runs in empty"),
        (["bad.csv"], {}, "bad.csv is not a folder"),
        ([], {}, "compare takes runs"),
        ([["runs"]], {}, "compare takes runs"),
        (["runs"], {"metric": "mean_retrun"}, "did you mean mean_return?"),
        (["runs"], {"ignore": "algo.lane"}, "did you mean algo.lanes?"),
        (["runs"], {"ignore": "goal.episodes"}, "never pooled"),
        (["runs"], {"curve": "episode/retrun", "out": "new"}, "did you mean episode/return?"),
        (["runs"], {"curve": "episode/return"}, "add --out"),
        (["runs"], {"out": "runs"}, "runs is not empty"),
        (["runs"], {"out": "bad.csv"}, "cannot write in bad.csv"),
        (["runs"], {"bounds": "bad.csv"}, "no usable bounds for X-v0"),
        (["runs"], {"bounds": "runs/a-0/run.json"}, "bounds"),
        (["runs"], {"bounds": "absent.csv"}, "cannot read absent.csv"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(runs, paths, options, message):
    runs("a", [1])
    Path("empty").mkdir()
    Path("bad.csv").write_text("env,low,high\nX-v0,1,1\n")
    with pytest.raises(OneiroError) as refusal:
        compare(*paths, **options)
    assert message in str(refusal.value)
    assert not Path("new").exists()


def test_the_command_imports_neither_jax_nor_matplotlib(run):
    code = "import atexit, sys; from oneiro.cli.app import main; atexit.register(lambda: print(*sys.modules)); main()"
    result = subprocess.run([sys.executable, "-c", code, "compare", run, "--json"], capture_output=True, text=True)
    assert json.loads(result.stdout) == compare(run)
    assert {"jax", "matplotlib", "numpy"} & set(result.stderr.split()) == {"numpy"}

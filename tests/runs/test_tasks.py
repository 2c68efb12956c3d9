"""Tasks in goals and runs, on a corridor whose end lies three steps to the right."""

import json
import re
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro import OneiroError
from oneiro.core.spaces import Choices
from oneiro.envs.make import open_single
from oneiro.envs.settings import EnvSettings
from oneiro.envs.tasks.single import REPORT
from oneiro.runs import selection
from oneiro.runs.evaluation import Report
from oneiro.runs.evidence import goal_task, verify
from oneiro.runs.goal import load_goal
from oneiro.runs.recipe import resolve
from oneiro.runs.run import files_of
from oneiro.runs.sheets import Sheet, overlay
from tests.algorithms.quick import QUICK
from tests.cli.conftest import oneiro as command  # noqa: F401
from tests.envs.tasks.toys import CORRIDOR, WALK, Corridor
from tests.models.toys import TRACK, know  # noqa: F401
from tests.player.viewer import viewing
from tests.runs.outcome import edit_json, outcome

# With a stride of 2, the end at 3 cannot be stepped on.
LEVELS = [{"name": "start", "weight": 4}, {"state": "near", "weight": 2}, {"kwargs": {"stride": 2}}]
TASK = WALK | {
    "levels": LEVELS,
    "signals": WALK["signals"] | {"purse": {"ram": 0}},
    "inputs": ["x", "coins", "purse", "steps"],
}
GOAL = {"env": CORRIDOR, "task": TASK, "episodes": 9, "at_least": {"success_rate": 0.6, "mean_coins": 1}}
SETTINGS = {
    "goal": GOAL,
    "algo": {"rollout_length": 64, "hidden": [16], "learning_rate": 1e-2},
    "trainer": {"eval_every": 800, "eval_episodes": 2, "horizon": 2000},
    "quiet": True,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return oneiro.train("ppo", out=tmp_path_factory.mktemp("task") / "run", steps=2000, **SETTINGS)


def test_the_evidence_has_success_by_level_and_the_unshaped_score(run):
    evidence = run.evidence
    assert evidence["episodes"][:2] == [
        {
            "seed": 0,
            "return": 30,
            "length": 3,
            "outcome": "success",
            "level": "start",
            "signals": {"x": 3, "coins": 3, "purse": 3},
        },
        {
            "seed": 1,
            "return": 10,
            "length": 1,
            "outcome": "success",
            "level": "near",
            "signals": {"x": 3, "coins": 1, "purse": 1},
        },
    ]
    rates = {name: (level["episodes"], level["success_rate"]) for name, level in evidence["levels"].items()}
    assert rates == {"start": (3, 1), "near": (3, 1), "stride=2": (3, 0)}
    assert (evidence["metrics"]["success_rate"], evidence["metrics"]["worst_success_rate"]) == (6 / 9, 0)
    assert evidence["mean_return"] == pytest.approx(10 * evidence["metrics"]["mean_coins"])
    assert run.passed
    assert oneiro.evaluate(run, goal=GOAL | {"at_least": {"worst_success_rate": 0.1}}).passed is False


def test_no_verdict_is_given_on_levels_that_were_not_played(run):
    with pytest.raises(OneiroError, match="episodes leaves some of the 3 levels unplayed"):
        oneiro.evaluate(run, episodes=2)


def test_each_source_is_logged_beside_the_unshaped_return(run):
    rows = run.metrics()
    for row in rows:
        assert row["episode/return"] == pytest.approx(10 * row["signal/coins"])
        assert row["reward/env"] == pytest.approx(row["event/paid"])
        assert row["reward/prize"] == pytest.approx(8 * row["episode/success"])
        assert row["episode/success"] + row["episode/failure"] + row["episode/timeout"] == pytest.approx(1)
    assert rows[0]["episode/success"] < rows[-1]["episode/success"]
    # Two episodes were asked for, but each of the three levels is played.
    assert [row["eval/success_rate"] for row in rows if "eval/return" in row][-1] == 2 / 3


def test_a_compiled_run_logs_its_sources_too():
    task = {"signals": {"arm": {"obs": "obs"}}, "rewards": {"env": {"scale": 3}, "wage": {"scale": 0.5}}}
    trainer = {"eval_every": None, "eval_episodes": 4}
    run = oneiro.train("a2c", env={"id": "compiled:Bandit-v0", "task": task}, steps=200, trainer=trainer, quiet=True)
    (row,) = run.metrics()
    assert 0 < row["episode/return"] < 1
    assert (row["reward/env"], row["reward/wage"]) == pytest.approx((3 * row["episode/return"], 0.5))
    assert {episode["return"] for episode in run.evidence["episodes"]} <= {0, 1}


def test_a_resume_is_exact(run):
    oneiro.train("ppo", out="halves", steps=1000, **SETTINGS)
    oneiro.resume("halves", steps=2000, quiet=True)
    assert outcome("halves") == outcome(run)


def test_verify_notices_a_changed_outcome(run):
    shutil.copytree(run.path, "copy")
    assert verify("copy")[1] == []
    edit_json(Path("copy/evidence.json"), lambda evidence: evidence["episodes"][0].update(outcome="failure"))
    assert verify("copy")[1] == ["episodes.0.outcome: the evidence says failure, the repeat success"]


@pytest.mark.parametrize("verb", ["show", "eval", "verify"])
def test_commands_report_success(run, command, verb):  # noqa: F811
    data, text = command(f"{verb} {run.path} --json").data, command(f"{verb} {run.path}").out
    assert (data["success_rate"], data["worst_success_rate"], data["levels"]["near"]["mean_return"]) == (6 / 9, 0, 10)
    assert "66.67% of episodes, and 0% in the worst level" in text
    assert "near: 100% success, mean return 10 in 3 episodes" in text
    assert "mean coins" in text


def test_a_loaded_agent_plays_the_plain_environment_as_it_would_the_task(run):
    plain, agent, inner = Corridor(), run.agent(deterministic=False), run.agent(deterministic=False, in_task=True)
    with open_single(files_of(run).recipe.env, None, None) as ruled:
        (obs, info), seen = plain.reset(), ruled.reset(seed=0)[0]
        for each in (agent, inner):
            each.reset(5)
        for _ in range(2):
            info["ram"] = plain.get_ram()
            assert agent.value(obs, info) == inner.value(seen)
            action, row = agent.act(obs, info), inner.act(seen)
            assert action == WALK["actions"][row]
            (obs, *_, info), seen = plain.step(action), ruled.step(row)[0]
    assert plain.x == 2
    with pytest.raises(OneiroError, match=r"signal coins.*\ncall act\(obs, info\)"):
        agent.act(obs)
    with pytest.raises(OneiroError, match=r"signal purse.*\n.*get_ram"):
        agent.act(obs, {"coins": 0})
    with pytest.raises(OneiroError, match="observation does not fit"):
        agent.act(plain.reset(), info | {"ram": plain.get_ram()})


def test_recordings_are_in_the_tasks_terms_and_repeat(run, command):  # noqa: F811
    reported = command(f"record {run.path} --out data --episodes 6 --json").data["mean_return"]
    dataset = oneiro.open_dataset("data")
    episodes = [dataset[index] for index in range(6)]
    assert reported == pytest.approx(np.mean([10 * each.observations["signals"][-1, 1] for each in episodes]))
    assert {each.rewards[-1] for each in episodes if each.terminated} == {1 + 0.5 + 8}
    assert isinstance(dataset.about.action_space, Choices)
    assert command("data verify data --reexecute").status == 0


def test_the_player_shows_signals_events_and_sources(run):
    with viewing(run) as viewer:
        viewer.say("step", times=3)
        assert viewer.hello["task"]["rewards"] == ["env", "progress", "prize"]
        assert viewer.hello["numbers"][2:] == TASK["inputs"]
        expected = {"signals": [3, 3, 3], "events": [1, 0, 0, 3], "rewards": [3, 1.5, 8]}
        assert viewer.here["task"] == expected | {"outcome": "success", "level": "start"}
        assert (viewer.here["real"]["reward"], viewer.here["real"]["score"]) == (9.5, 30)


def test_a_dream_has_its_task_built_in_and_no_replay_stores_reports(know):  # noqa: F811
    task = {
        "signals": {"place": {"obs": "numbers/0"}},
        "events": {"far": {"signal": "place", "above": 4}},
        "success": "far",
        "rewards": {"wage": {"scale": 100}},
        "levels": [{"name": "a"}, {"name": "b"}],
    }
    goal = {"env": TRACK, "task": task, "episodes": 4, "at_least": {"success_rate": 1}}
    known = know(goal=goal)
    stored = json.dumps(
        [file.read_bytes()[8:2000].decode("latin1") for file in (known.path / "checkpoints/replay").iterdir()]
    )
    assert "level" in stored
    assert "signal/" not in stored
    dreamer = know("dreamer", env="dream:known", goal=goal, trainer={"eval_every": 50, "eval_episodes": 2})
    assert not any(name.startswith(("reward/", "eval/success")) for row in dreamer.metrics() for name in row)
    assert (dreamer.evidence["env"], dreamer.evidence["metrics"]) == (TRACK, known.evidence["metrics"])
    with pytest.warns(oneiro.OneiroWarning, match="a dream has no signals"):
        assert oneiro.evaluate(known, env="dream:known").passed is None


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::oneiro.OneiroWarning")
def test_the_table_and_inputs_pass_through_recordings_and_dreams(run, command):  # noqa: F811
    command(f"record {run.path} --out data --episodes 30")
    oneiro.train("bc", data="data", goal=GOAL, steps=200, algo=QUICK["bc"], out="clone", quiet=True)
    assert oneiro.evaluate("clone", goal=GOAL).success_rate == 6 / 9
    oneiro.train("dreamer-v3", goal=GOAL, steps=1500, algo=QUICK["dreamer-v3"], out="model", quiet=True)
    assert set(oneiro.make_env("dream:model").reset(seed=0)[0]) == {"obs", "signals"}
    inside = oneiro.train("ppo", env="dream:model", goal=GOAL, steps=500, quiet=True)
    assert len(inside.evidence["levels"]) == 3
    for agent in (inside.agent(), oneiro.load("clone").agent()):
        assert spaces.Discrete(3).contains(agent.act(np.array([0, 1.0]), {"coins": 0, "ram": [0]}))


@pytest.mark.parametrize(
    ("changes", "score"),
    [
        ({}, 0.25),
        ({"at_least": {"mean_return": 1}}, 40),
        ({"rank_by": "max_coins"}, 7),
        ({"at_least": {"mean_coins": 1}}, 4),
    ],
)
def test_the_best_checkpoint_is_chosen_by_the_goals_metric(run, monkeypatch, changes, score):
    files, goal = files_of(run), load_goal(GOAL | changes)
    report = Report([0, 1, 2, 3], [40] * 4, [5] * 4, 0, goal, ["success", *["none"] * 3], [], {"coins": [7, 3, 3, 3]})
    monkeypatch.setattr(selection, "play", lambda *_: report)
    selector = selection.Selector(replace(files.recipe, goal=goal), files.setup, object(), None)
    assert selector(files.state(files.checkpoint("best")), None).score == score


def test_the_examples_on_its_page_load_and_the_first_one_judges():
    page = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text(encoding="utf-8")
    first, *parts = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    for text in [*("task:\n" + textwrap.indent(part, "  ") for part in parts), first]:
        Path("centre.yaml").write_text(text)
        goal = load_goal("centre.yaml")
    with open_single(EnvSettings(id=goal.env.id, task=goal.task), None, None) as env:
        obs, ended = env.reset(seed=0)[0], False
        while not ended:
            obs, _, *flags, info = env.step(int(obs @ [1, 1.5, 18, 3] > 0))
            ended = any(flags)
    assert [info[REPORT][key] for key in ("score", "reward/prize")] == [200, 20]


def test_a_recipe_may_reshape_training_but_not_what_it_is_judged_by():
    mine = {"rewards.prize.scale": 1, "events.arrived.equals": 1, "failure": "paid", "levels": ["near"]}
    recipe = resolve(overlay(Sheet(), {"algo": "ppo", "goal": GOAL, "env.task": mine}))
    trained, judged, goal = recipe.env.task, goal_task(recipe, recipe.goal).task, recipe.goal.task
    assert (trained.rewards["prize"].scale, trained.events["arrived"].equals, len(trained.levels)) == (1, 1, 1)
    assert (judged.events, judged.failure, judged.levels) == (goal.events, goal.failure, goal.levels)
    assert resolve(Sheet(recipe.to_values())) == recipe
    assert goal_task(recipe, load_goal({"env": CORRIDOR})).task.endings == {}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("task.events.e: {rose: kils}", r"events.e names the unknown signal kils \(mine.yaml, line 2\)\n.*kills\?"),
        (
            "task.events.e: {risen: kills}",
            r"events.e.risen \(mine.yaml, line 2\)\ndid you mean goal.task.events.e.rose",
        ),
        ("task.events.e: {rose: kills, fell: kills}", "needs one signal"),
        ("task.events.e: {signal: kills}", "has no condition"),
        ("task.events.e: {rose: kills, during: e}", "has a `during` itself"),
        ("task.events.success: {rose: kills}", "built-in name"),
        ("task.signals.s: {index: 1}", "needs one source"),
        ("task.signals.s: health", "is a section; set its parts, such as goal.task.signals.s.obs"),
        ("task.signals.s: {ram: []}", "ram cannot be"),
        ("task.failure: kil", r"unknown event kil.*\ndid you mean kill\?"),
        ("task.rewards.r: {when: failure}", "unknown event failure"),
        ("task.rewards.r: {change: ammo}", "unknown signal ammo"),
        ("task.rewards.env: {value: kills}", "two amounts"),
        ("task.rewards.r: {clip: -1}", "wrong way round"),
        ("task.inputs: [kill]", r"unknown signal kill.*\ndid you mean kills\?"),
        ("task.levels: [a, a]", "two of the same name"),
        ("task.levels: [{state: a, wieght: 2}]", r"did you mean goal.task.levels.0.weight\?"),
        ("task.success: null", r"success_rate is not a metric.*\nsay what success is"),
        (
            "rank_by: mean_kils",
            r"rank_by is not a metric of this goal \(mine.yaml, line 2\)\ndid you mean mean_kills\?",
        ),
    ],
)
def test_a_bad_task_is_explained(line, message):
    Path("mine.yaml").write_text(f"extends: doom-basic\n{line}")
    with pytest.raises(OneiroError, match=message):
        load_goal("mine.yaml")

"""`oneiro eval` and `oneiro verify`."""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.runs.outcome import edit_json
from tests.runs.toys import ECHO


@pytest.mark.parametrize(
    ("flags", "status", "expected"),
    [
        ("", 0, {"run": "run", "steps": 60, "mean_return": 8, "episodes": 6, "passed": True}),
        ("--episodes 1", 0, {"episodes": 1, "interval": None}),
        ("--checkpoint latest", 1, {"mean_return": 3, "passed": False}),
        ("--checkpoint 40", 1, {"mean_return": 3}),
        ("--env tests.runs.toys:ShortOrLong", 0, {"mean_return": 50.5}),
        ("--goal strict.yaml", 1, {"mean_return": 8, "episodes": 2, "passed": False}),
        ("--goal open.yaml", 0, {"passed": None}),
        ("--actions sampled --episodes 40", 1, {"actions": "sampled"}),
    ],
)
def test_eval_plays_as_asked_and_exits_with_1_if_the_goal_is_not_met(oneiro, run, flags, status, expected):
    Path("strict.yaml").write_text("episodes: 2\nat_least: {min_return: 9}")
    Path("open.yaml").write_text("episodes: 2")
    result = oneiro(f"eval run {flags} --json")
    assert result.status == status
    assert result.data.items() >= expected.items()


def test_eval_with_both_ways_of_playing_takes_its_verdict_from_the_goals(oneiro, run):
    result = oneiro("eval run --actions both --episodes 40 --json")
    assert (result.status, result.data["mean_return"], result.data["greedy"]["mean_return"]) == (0, 8, 8)
    assert set(result.data["sampled"]["returns"]) == {0, 8}
    text = oneiro("eval run --actions both").out
    assert "6 greedy episodes" in text
    assert "6 sampled episodes" in text


def test_eval_says_when_the_goals_protocol_was_changed(oneiro, run):
    assert "not as the goal says" not in oneiro("eval run").out
    assert "not as the goal says" in oneiro("eval run --episodes 2").out


def test_verify_accepts_untouched_evidence(oneiro, run):
    result = oneiro("verify run --json")
    assert (result.status, result.data["verified"], result.data["differences"]) == (0, True, [])
    assert "holds" in oneiro("verify run").out


def test_true_evidence_of_a_missed_goal_holds(oneiro):
    oneiro(f"train toy env={ECHO} steps=1 goal.episodes=2 goal.at_least.mean_return=9 --out run")
    result = oneiro("verify run --json")
    assert (result.status, result.data["verified"], result.data["passed"]) == (0, True, False)


def in_evidence(change):
    return lambda run: edit_json(run / "evidence.json", change)


def swap_weights(run, *, and_their_hash):
    best, other = run / "checkpoints/step-0000000020", run / "checkpoints/step-0000000060"
    shutil.copy(other / "state.safetensors", best)
    if and_their_hash:
        digest = hashlib.sha256((best / "state.safetensors").read_bytes()).hexdigest()
        edit_json(best / "manifest.json", lambda manifest: manifest["sha256"].update(state=digest))


def lower_the_goal(run):
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("mean_return: 7", "mean_return: 1"))


TAMPERING = {
    "mean_return": in_evidence(lambda e: e.update(mean_return=9)),
    "passed": in_evidence(lambda e: e.update(passed=False)),
    "interval.1": in_evidence(lambda e: e.update(interval=[8, 9])),
    "episodes.2.return": in_evidence(lambda e: e["episodes"][2].update({"return": 8.01})),
    "episodes.2.length": in_evidence(lambda e: e["episodes"][2].update(length=4)),
    "episodes.2.seed": in_evidence(lambda e: e["episodes"][2].update(seed=77)),
    "episodes.5": in_evidence(lambda e: e["episodes"].pop()),
    "episodes.6": in_evidence(lambda e: e["episodes"].append(e["episodes"][0])),
    "env": in_evidence(lambda e: e.update(env="Humanoid-v5")),
    "episodes.0.return": in_evidence(lambda e: e["checkpoint"].update(step=60)),
    "goal.at_least.mean_return": lower_the_goal,
    "does not match its hash": lambda run: swap_weights(run, and_their_hash=False),
    "checkpoint.sha256": lambda run: swap_weights(run, and_their_hash=True),
    "checkpoint cannot be used": lambda run: shutil.rmtree(run / "checkpoints/step-0000000020"),
}


@pytest.mark.parametrize("named", TAMPERING)
def test_verify_names_what_was_tampered_with(oneiro, run, named):
    TAMPERING[named](run)
    result = oneiro("verify run --json")
    assert (result.status, result.data["verified"]) == (1, False)
    assert any(named in difference for difference in result.data["differences"])


def test_verify_notices_an_environment_that_behaves_otherwise(oneiro, run):
    result = oneiro("verify run --env tests.runs.toys:ShortOrLong")
    assert result.status == 1
    assert "does NOT hold" in result.out
    assert result.out.endswith(" more\n")


def test_verify_of_an_unfinished_run_says_how_to_finish_it(oneiro, run):
    (run / "evidence.json").unlink()
    result = oneiro("verify run")
    assert result.status == 2
    assert "oneiro resume run" in result.err

"""`oneiro train` and `oneiro resume`."""

import json
import signal

import pytest

from tests.runs import process
from tests.runs.outcome import outcome
from tests.runs.toys import ECHO


def test_train_reports_its_run_as_one_object(oneiro):
    result = oneiro(f"train toy env={ECHO} steps=2e1 algo.script=[4] trainer.eval_episodes=3 --out mine --json")
    expected = {"run": "mine", "steps": 20, "mean_return": 4, "episodes": 3, "passed": None}
    assert result.status == 0
    assert result.data.items() >= expected.items()
    assert "training in mine" in result.err


def test_train_exits_with_0_and_says_so_when_its_goal_is_not_met(oneiro):
    result = oneiro(f"train toy env={ECHO} steps=1 goal.episodes=2 goal.at_least.mean_return=9")
    assert result.status == 0
    assert "NOT met: mean_return ≥ 9" in result.out


def test_resume_extends_a_run(oneiro, run):
    result = oneiro("resume run steps=80 --json")
    assert (result.status, result.data["steps"], result.data["passed"]) == (0, 80, True)


def test_resuming_a_finished_run_warns_and_reports_it(oneiro, run):
    result = oneiro("resume run")
    assert result.status == 0
    assert result.err.startswith("warning: run had already finished")
    assert "mean return 8" in result.out


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (f"env={ECHO} algo.fault=loss", "loss/total became nan"),
        (f"env={ECHO} algo.fault=code", "a slip in the algorithm"),
        ("env=tests.runs.toys:Broken", "the motor burnt out"),
    ],
)
def test_failed_training_exits_with_3_and_show_remembers_why(oneiro, settings, cause):
    result = oneiro(f"train toy {settings} steps=60 --out run --json")
    assert result.status == 3
    assert cause in result.data["error"]
    assert cause in oneiro("show run").out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_exits_with_130_after_a_checkpoint_that_resumes_exactly(oneiro, original, number):
    arguments = ("train", original / "config.yaml", "--out", "run", "--json")
    stopped = process.finish(*arguments, signal=number, halfway_through="state.safetensors")
    assert stopped.returncode == 130
    assert "checkpoint at step 10; go on with `oneiro resume run`" in json.loads(stopped.stdout)["error"]
    assert "Traceback" not in stopped.stderr
    assert oneiro("resume run").status == 0
    assert outcome("run") == outcome(original)


def test_nothing_that_an_environment_prints_reaches_standard_output():
    result = process.finish("train", "toy", "env=tests.runs.toys:Chatty", "steps=1", "--json")
    assert json.loads(result.stdout)["mean_return"] == 7
    for way in ("from Python", "past redirection", "to the descriptor", "from C"):
        assert f"chatter {way}" in result.stderr

"""Budgets, stages, callbacks, logging and the choice of checkpoints."""

import logging
import types

import jax
import matplotlib.image
import numpy as np
import pytest
import safetensors.numpy

import oneiro
from oneiro.runs.folder import read_info
from tests.runs import toys
from tests.runs.outcome import outcome

EVERY_ADVANCE = {"eval_every": 10, "eval_episodes": 2}


def column(run, name):
    return [row[name] for row in run.metrics() if name in row]


def saved_steps(run):
    return sorted(int(path.name[5:]) for path in (run.path / "checkpoints").iterdir())


def reason(run):
    return read_info(run.path)["reason"]


@pytest.fixture
def tick(monkeypatch):
    """A callback that makes each advance but the first seem to take ten seconds."""
    ticks = []
    monkeypatch.setattr("oneiro.runs.trainer.time", types.SimpleNamespace(monotonic=lambda: 10.0 * len(ticks)))
    return ticks.append


def test_training_ends_with_the_advance_that_reaches_its_steps():
    run = toys.train(steps=25)
    assert (run.steps, run.status, reason(run)) == (30, "finished", "steps")
    assert column(run, "episodes") == [2, 4, 6]


def test_rounding_up_to_an_advance_never_passes_the_goals_budget():
    run = toys.train(steps=None, goal={"budget": 45})
    assert run.steps == 40
    assert run.evidence["within_budget"] is True


def test_repeating_actions_does_not_stretch_the_goals_budget():
    run = toys.train(steps=None, goal={"budget": 100}, env={"id": toys.ECHO, "action_repeat": 5})
    assert run.config["steps"] == 20
    assert not oneiro.resume(run, steps=40, quiet=True).evidence["within_budget"]


def test_asking_for_more_than_the_goals_budget_shows_in_the_evidence():
    run = toys.train(steps=60, goal={"budget": 45, "episodes": 2, "at_least": {"mean_return": 1}})
    assert (run.steps, run.passed, run.evidence["within_budget"]) == (60, True, False)


def test_minutes_end_training_and_drive_the_schedules(tick):
    run = toys.train(steps=None, minutes=0.5, callbacks=tick)
    assert (run.steps, reason(run)) == (40, "minutes")
    assert column(run, "progress") == pytest.approx([0, 0, 1 / 3, 2 / 3])


def test_minutes_are_a_total_over_resumes(tick):
    run = toys.train(steps=1000, minutes=0.5, callbacks=tick)
    run = oneiro.resume(run, minutes=1, callbacks=tick, quiet=True)
    assert column(run, "time/seconds") == [0, 10, 20, 30, 30, 40, 50, 60]


def test_a_checkpoint_is_written_every_so_many_minutes(tick):
    run = toys.train(steps=80, trainer={"checkpoint_minutes": 0.5, "keep": 10}, callbacks=tick)
    assert saved_steps(run) == [0, 40, 70, 80]


def test_stages_share_the_horizon_and_each_has_its_own_progress():
    run = toys.train(steps=60, algo={"shares": [1, 2]})
    assert column(run, "stage") == ["part0"] * 2 + ["part1"] * 4
    assert column(run, "progress") == pytest.approx([0, 0.5, 0, 0.25, 0.5, 0.75])


def test_a_run_resumes_exactly_in_each_stage():
    settings = {"steps": 90, "algo": {"shares": [1, 1, 1], "rollout_length": 4}}
    stages = []
    run = toys.train(**settings, callbacks=toys.stop_at(10))
    for steps in (40, 70):
        stages.append(run.metrics()[-1]["stage"])
        run = oneiro.resume(run, callbacks=toys.stop_at(steps), quiet=True)
    assert [*stages, run.metrics()[-1]["stage"]] == ["part0", "part1", "part2"]
    assert outcome(oneiro.resume(run, quiet=True)) == outcome(toys.train("whole", **settings))


def test_the_last_stage_goes_on_in_an_extended_run():
    run = oneiro.resume(toys.train(steps=20, algo={"shares": [1, 1]}), steps=40, quiet=True)
    assert column(run, "stage") == ["part0", "part1", "part1", "part1"]
    assert column(run, "progress") == [0, 0, 1, 1]


def test_callbacks_see_every_advance():
    seen = []
    run = toys.train(steps=40, trainer={"eval_every": 20}, callbacks=[seen.append])
    assert [(p.steps, p.episodes, p.fraction) for p in seen] == [(10, 2, 0.25), (20, 4, 0.5), (30, 6, 0.75), (40, 8, 1)]
    assert [p.metrics.get("eval/return") for p in seen] == [None, 7, None, 7]
    assert seen[-1].mean_return == pytest.approx(np.mean(column(run, "episode/return")))
    assert seen[0].run == run.path


def test_only_true_from_a_callback_stops_a_run_and_it_still_gets_evidence():
    run = toys.train(callbacks=[lambda progress: "logged", toys.stop_at(30)])
    assert (run.steps, reason(run), run.mean_return) == (30, "callback", 7)


def test_a_callback_that_stops_a_run_at_its_budget_is_not_the_reason():
    assert reason(toys.train(steps=20, callbacks=toys.stop_at(20))) == "steps"


def test_a_callbacks_exception_reaches_the_caller_and_loses_no_work():
    with pytest.raises(ZeroDivisionError):
        toys.train(callbacks=lambda progress: 1 / (30 - progress.steps))
    assert (oneiro.load("run").status, oneiro.load("run").steps) == ("failed", 30)


def test_a_callback_that_is_no_function_is_refused():
    with pytest.raises(oneiro.OneiroError, match="callbacks must be functions"):
        toys.train(callbacks=["tensorboard"])


def test_log_every_averages_the_advances_between_rows():
    run = toys.train(steps=70, trainer={"log_every": 30})
    assert column(run, "step") == [30, 60, 70]
    assert column(run, "advance") == [2, 5, 7]


def test_extending_a_run_between_two_rows_leaves_no_extra_row():
    trainer = {"log_every": 30, "horizon": 40}
    extended = oneiro.resume(toys.train(steps=40, trainer=trainer), steps=90, quiet=True)
    assert outcome(extended) == outcome(toys.train("whole", steps=90, trainer=trainer))


def test_the_best_evaluation_chooses_the_checkpoint_and_pruning_spares_it(run):
    run = oneiro.load(run)
    assert column(run, "eval/return") == [1, 8, 3, 3, 3, 3]
    assert (run.evidence["checkpoint"]["step"], run.mean_return) == (20, 8)
    assert saved_steps(run) == [20, 40, 50, 60]


def test_of_two_equal_evaluations_the_later_is_best():
    run = toys.train(steps=40, algo={"script": [5, 2, 5, 2]}, trainer=EVERY_ADVANCE)
    assert run.evidence["checkpoint"]["step"] == 30


@pytest.mark.parametrize(("last", "chosen"), [(9, 30), (1, 20)])
def test_a_final_state_between_evaluations_competes_for_best(last, chosen):
    run = toys.train(steps=30, algo={"script": [0, 5, last]}, trainer={"eval_every": 20})
    assert run.evidence["checkpoint"]["step"] == chosen


def test_without_evaluations_the_last_checkpoint_is_used():
    run = toys.train(steps=30, algo={"script": [9, 9, 2]}, trainer={"eval_every": None})
    assert (run.mean_return, column(run, "eval/return")) == (2, [])


def test_keeping_one_checkpoint_still_leaves_one_to_fall_back_on():
    assert saved_steps(toys.train(trainer={"checkpoint_every": 10, "keep": 1})) == [50, 60]


def test_training_stops_at_the_first_evaluation_that_meets_the_goal():
    goal = {"episodes": 2, "at_least": {"mean_return": 5}}
    run = toys.train(algo={"script": [1, 4, 5, 9]}, goal=goal, trainer=EVERY_ADVANCE | {"stop_on_goal": True})
    assert (run.steps, reason(run), run.passed) == (30, "goal", True)
    with pytest.warns(oneiro.OneiroWarning, match="stop_on_goal=false"):
        oneiro.resume(run, quiet=True)
    assert oneiro.resume(run, trainer={"stop_on_goal": False}, quiet=True).mean_return == 9


def test_training_stops_on_a_plateau():
    run = toys.train(steps=200, algo={"script": [1, 0, 4, 4, 3, 9]}, trainer=EVERY_ADVANCE | {"patience": 2})
    assert (run.steps, reason(run), run.mean_return) == (50, "plateau", 4)


@pytest.mark.parametrize(
    ("fault", "message"), [("loss", "loss/total became nan after step 20"), ("state", "digest holds NaN or infinity")]
)
def test_a_non_finite_number_stops_training_and_reaches_no_checkpoint(fault, message):
    with pytest.raises(oneiro.TrainingError, match=f"(?s){message}.*checkpoint at step 20"):
        toys.train(algo={"fault": fault}, trainer={"checkpoint_every": 10})
    run = oneiro.load("run")
    assert (run.status, saved_steps(run), run.evidence) == ("failed", [0, 10, 20], None)
    for file in run.path.glob("checkpoints/*/state.safetensors"):
        assert np.isfinite(safetensors.numpy.load_file(file)["digest"])


def test_a_run_ends_with_a_picture_of_its_curve(run):
    picture = matplotlib.image.imread(run / "media" / "curve.png")
    red, _, blue = picture[:350, :, :3].transpose(2, 0, 1)
    assert (blue - red > 0.3).sum() > 200, "the blue line of training episodes"
    assert (red - blue > 0.3).sum() > 50, "the orange dots of evaluations"


@pytest.mark.parametrize("env", ["compiled:CartPole-v1", "CartPole-v1"])
def test_later_advances_and_evaluations_compile_nothing(env, caplog):
    counts = []

    def count(_):
        counts.append(sum("Compiling" in message for message in caplog.messages))

    algo = {"lanes": 3, "rollout_length": 16, "epochs": 1, "hidden": [4], "learning_rate": {"start": 1e-3}}
    trainer = {"eval_every": 1, "eval_episodes": 2}
    with caplog.at_level(logging.WARNING, "jax"), jax.log_compiles():
        oneiro.train("ppo", env=env, steps=2000, algo=algo, trainer=trainer, callbacks=count, quiet=True)
    assert len(counts) > 2
    assert counts[-1] == counts[0] > 0

"""Training, the choice of the best checkpoint and the evidence all play the environments that they should."""

import math
import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import oneiro
from tests.runs import toys


@pytest.mark.parametrize("value", [(3, 3), math.inf, {1: 2.0}], ids=str)
def test_an_argument_that_storing_would_change_is_refused(value):
    with pytest.raises(oneiro.OneiroError, match=r"env\.kwargs\.bonus is .* stored as"):
        toys.train(env={"id": toys.ECHO, "kwargs": {"bonus": value}})
    assert not Path("run").exists()


def test_the_goals_task_lies_beneath_the_users_settings():
    goal = {"env": {"id": toys.ECHO, "kwargs": {"bonus": 1}}, "episodes": 2}
    run = toys.train(env={"kwargs": {"bonus": 100}}, goal=goal)
    assert run.metrics()[-1]["episode/return"] >= 100
    assert run.mean_return == 8


def test_a_run_on_a_callable_is_not_repeated_on_its_goals_environment_instead():
    with pytest.warns(oneiro.OneiroWarning, match="is judged on tests.runs.toys:Echo, not on"):
        toys.train(env=toys.ShortOrLong, goal={"env": toys.ECHO, "episodes": 2})
    with pytest.raises(oneiro.OneiroError, match="needs that callable again"):
        oneiro.train("run/config.yaml")


def test_stopping_on_the_goal_goes_by_the_goals_task():
    goal = {"env": {"id": toys.ECHO, "kwargs": {"bonus": -5}}, "episodes": 2, "at_least": {"mean_return": 4}}
    trainer = {"eval_every": 10, "stop_on_goal": True}
    run = toys.train(goal=goal, steps=100, algo={"script": [7, 7, 9]}, trainer=trainer)
    assert (run.steps, run.passed) == (30, True)


def test_arguments_follow_their_environment_into_evaluation_and_no_other():
    run = toys.train(env={"id": toys.ECHO, "kwargs": {"bonus": 100}})
    assert oneiro.evaluate(run, env=toys.Echo).mean_return == 107
    assert oneiro.evaluate(run, goal={"at_least": {"mean_return": 108}}).passed is False
    with pytest.warns(oneiro.OneiroWarning, match=r"bonus\) belong to"):
        assert oneiro.evaluate(run, env=lambda: toys.Echo()).mean_return == 7
    assert oneiro.resume("run", env=toys.Echo, steps=2 * run.steps, quiet=True).mean_return == 107


def test_no_more_than_twice_the_lanes_are_ever_open():
    counts = [0]

    class Counted(toys.Echo):
        def __init__(self):
            super().__init__()
            counts.append(counts[-1] + 1)

        def close(self):
            counts.append(counts[-1] - 1)

    toys.train(env=Counted, trainer={"eval_every": 10})
    assert (max(counts), counts[-1]) == (4, 0)


def test_a_table_of_floats_that_is_read_as_an_image_is_named():
    def table():
        space = gymnasium.spaces.Box(0, 1, (10, 8))
        return gymnasium.wrappers.TransformObservation(toys.Echo(), lambda x: np.tile(x, (10, 8)), space)

    with pytest.warns(oneiro.OneiroWarning, match=r"grey image or a table.*env\.images"):
        toys.train(env=table)


def test_an_edit_to_the_config_is_refused_as_an_override_would_be():
    config = toys.train().path / "config.yaml"
    config.write_text(config.read_text().replace("rollout_length: 6", "rollout_length: 12"))
    with pytest.raises(oneiro.OneiroError, match=r"(?s)algo\.rollout_length has been changed.*back to 6"):
        oneiro.resume("run", steps=1000)


def test_an_extension_that_gets_worse_keeps_the_agent_that_was_proved():
    run = toys.train(steps=20, algo={"script": [9, 9, 1]}, trainer={"checkpoint_every": 10})
    run = oneiro.resume(run, steps=100, quiet=True)
    assert run.mean_return == 1
    assert oneiro.evaluate(run, checkpoint=20).mean_return == 9
    assert len(list(run.path.glob("checkpoints/*20/evidence.json"))) == 1


def test_a_run_stays_where_it_is_when_the_users_code_changes_folder(tmp_path):
    (tmp_path / "assets").mkdir()
    run = toys.train(steps=30, callbacks=lambda _: os.chdir(tmp_path / "assets"))
    assert (run.path, run.steps, run.status) == (tmp_path / "run", 30, "finished")
    assert list((tmp_path / "assets").iterdir()) == []

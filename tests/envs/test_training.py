"""Whole trainings on the kinds of environment that the agent's tests do not train on."""

import numpy as np
import pytest

import oneiro
from oneiro.envs.gymnasium_view import GymnasiumView
from tests.envs.compiled_toys import Walker
from tests.envs.driving import vector
from tests.envs.toys import Strict


def train(env):
    algo, trainer = {"lanes": 2, "rollout_length": 16}, {"eval_every": None, "eval_episodes": 6}
    return oneiro.train("a2c", env=env, steps=100, algo=algo, trainer=trainer, quiet=True)


def test_a_users_simulator_trains_and_scores_the_same_behind_gymnasiums_interface():
    run = train(Walker)
    returns = [episode["return"] for episode in run.evidence["episodes"]]
    assert oneiro.evaluate(run, env=lambda: GymnasiumView(Walker())).returns == pytest.approx(returns)
    assert np.ptp(returns) > 0


def test_a_masked_vector_environment_trains_in_its_own_lanes_and_plays_each_seed():
    run = train(lambda: vector(Strict, "wrapped", "SAME_STEP"))
    assert run.config["algo"]["lanes"] == 3
    assert [episode["return"] for episode in run.evidence["episodes"]] == [3, 6, 10, 15, 3, 6]

"""Slips that would otherwise pass in silence, or be blamed on the wrong party."""

import gymnasium
import numpy as np
import pytest

import oneiro
from oneiro.checks.known_answers import Aim
from tests.envs.driving import rollout


@pytest.mark.parametrize("value", [0.5, 300, -1])
def test_an_observation_that_its_spaces_dtype_would_change_is_refused(value):
    def careless():
        space = gymnasium.spaces.Box(0, 255, (2,), np.uint8)
        return gymnasium.wrappers.TransformObservation(Aim(), lambda _: np.array([1, value]), space)

    with pytest.raises(oneiro.TrainingError, match=f"'obs' holds {value}, which its space's uint8 cannot"):
        rollout(careless, length=0)


def test_an_exception_names_the_users_line_rather_than_the_librarys():
    class Faulty(Aim):
        def reset(self, **_):
            return np.stack([np.zeros(1), np.zeros(2)]), {}

    with pytest.raises(oneiro.TrainingError, match=r"test_mistakes\.py, line"):
        rollout(Faulty, length=0)


@pytest.mark.parametrize("env", ["Pendulum-v1", "compiled:Pendulum-v1"])
def test_a_diverged_policy_is_not_blamed_on_the_environment(env):
    with pytest.raises(oneiro.TrainingError, match=r"(?s)as an action: training has diverged.*learning_rate"):
        oneiro.train("a2c", env=env, algo={"learning_rate": 1e4}, steps=5000, quiet=True)


def test_an_agent_that_trained_with_masks_says_once_that_it_got_none():
    agent = oneiro.train("a2c", env="Taxi-v4", steps=1, trainer={"eval_episodes": 1}, quiet=True).agent()
    obs, info = gymnasium.make("Taxi-v4").reset(seed=0)
    assert info["action_mask"][agent.act(obs, info)]
    with pytest.warns(oneiro.OneiroWarning, match=r"act\(obs, info\)"):
        agent.act(obs)
    agent.act(obs)


@pytest.mark.parametrize(
    ("recipe", "env", "suggestion"),
    [("ppo", "my_envs.py:Grid", "my_envs:Grid"), ("CartPole-v1", None, "ppo env=CartPole-v1")],
)
def test_a_file_for_a_module_or_an_id_for_a_recipe_gets_the_right_form(recipe, env, suggestion):
    with pytest.raises(oneiro.OneiroError, match=f"did you mean {suggestion}"):
        oneiro.train(recipe, env=env)

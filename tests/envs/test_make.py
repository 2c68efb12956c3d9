from functools import partial

import gymnasium
import pytest

import oneiro
from oneiro import OneiroError
from oneiro.envs.make import reference_of, split_env
from oneiro.envs.settings import EnvSettings
from tests.envs.driving import rollout
from tests.envs.toys import Counter, Faulty


def test_make_env_gives_gymnasiums_own_environment_with_its_arguments():
    env = oneiro.make_env("Pendulum-v1", g=3.0)
    assert (env.unwrapped.g, env.spec.max_episode_steps) == (3.0, 200)


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        (Counter, {}, "takes an id"),
        ("CartPole-v1", {"colour": 1}, "colour"),
        ("compiled:Pendulum-v1", {"colour": 1}, "colour"),
    ],
)
def test_make_env_refuses_wrong_arguments(name, kwargs, message):
    with pytest.raises(OneiroError, match=message):
        oneiro.make_env(name, **kwargs)


def test_keyword_arguments_reach_a_callable():
    with pytest.raises(oneiro.TrainingError, match="gearbox"):
        rollout(Faulty, kwargs={"fault": "raise"})


@pytest.mark.parametrize("how", ["lanes", "workers", "sync NEXT_STEP"])
def test_lanes_cannot_share_one_object(how):
    with pytest.raises(OneiroError, match="same object twice"):
        rollout(partial(lambda env: env, Counter()), how)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (None, "pass it again as env="),
        (dict, "returned a dict"),
        (gymnasium.Env, "no observation_space"),
        (lambda: 1 / 0, "creating the environment failed with ZeroDivisionError"),
    ],
)
def test_a_callable_that_gives_no_environment_is_explained(factory, message):
    with pytest.raises(OneiroError, match=message):
        rollout(factory)


@pytest.mark.parametrize("env", [Counter(), 5])
def test_an_instance_is_refused_in_favour_of_a_callable(env):
    with pytest.raises(OneiroError, match="env=lambda: MyEnv"):
        split_env(env)


def test_every_lane_is_closed():
    closed = []
    rollout(type("Closes", (Counter,), {"close": lambda self: closed.append(self)}))
    assert len(set(closed)) == 3


@pytest.mark.parametrize(
    ("name", "reference"),
    [("compiled:Taxi-v4", "Taxi-v4"), ("compiled:Bandit-v0", "compiled:Bandit-v0"), ("Taxi-v4", "Taxi-v4")],
)
def test_a_twin_is_judged_on_its_original(name, reference):
    assert reference_of(EnvSettings(id=name)).id == reference

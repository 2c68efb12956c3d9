import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import oneiro
from oneiro.envs.builtin.suite import SUITE


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", SUITE.names())
def test_a_compiled_id_passes_gymnasiums_checker(name):
    env = oneiro.make_env(f"compiled:{name}")
    check_env(env, skip_render_check=True)
    assert env.reset(seed=0)[0] in env.observation_space


def test_the_time_limit_truncates():
    env = oneiro.make_env("compiled:Pendulum-v1", g=1.0)
    env.reset(seed=0)
    assert [env.step([0.0])[2:4] for _ in range(200)] == [(False, False)] * 199 + [(False, True)]


def test_episodes_after_a_seeded_one_are_new_but_repeatable():
    env = oneiro.make_env("compiled:Taxi-v4")
    first, second = ([env.reset(seed=seed)[0] for seed in (3, None, None, None)] for _ in range(2))
    assert first == second
    assert len(set(first)) > 2


@pytest.mark.parametrize("name", ["compiled:CartPole-v1", "CartPole-v1"])
def test_stepping_before_a_reset_is_refused(name):
    with pytest.raises(gymnasium.error.ResetNeeded):
        oneiro.make_env(name).step(0)


@pytest.mark.parametrize("action", [4, -1, [0, 1], "left", None])
def test_an_action_outside_the_space_is_refused(action):
    env = oneiro.make_env("compiled:FrozenLake-v1")
    env.reset(seed=0)
    with pytest.raises(oneiro.OneiroError, match=r"give one from Discrete\(4\)"):
        env.step(action)

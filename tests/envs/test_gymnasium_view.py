import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import oneiro
from oneiro.envs.builtin.suite import SUITE
from oneiro.envs.gymnasium_view import GymnasiumView
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from tests.envs.compiled_toys import Clock, Walker, collect, started
from tests.envs.driving import assert_same


class Sundial(Clock):
    def info(self, state):
        return {"hour": state, "noon": state == 2}

    def truncated(self, state):
        return state == 2

    def render(self, state):
        return np.full((8, 8, 3), 10 * float(state), np.uint8)


class HeavyWalker(Walker):
    heavy = True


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


def test_a_simulators_info_picture_and_truncation_are_passed_on():
    env = GymnasiumView(Sundial())
    assert env.reset(seed=0)[1]["hour"] == 0
    assert env.step(0)[2:4] == (False, False)
    *_, terminated, truncated, info = env.step(0)
    assert (terminated, truncated, info["hour"], info["noon"]) == (False, True, 2, True)
    assert (env.render_mode, env.render().max()) == ("rgb_array", 20)
    assert GymnasiumView(Clock()).render_mode is None


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.long)])
def test_pixels_of_a_simulator_are_drawn_on_the_host(workers):
    with open_env(EnvSettings(pixels=True, workers=workers), Sundial, 2) as env:
        env.reset(np.array([0, 1], np.int32))
        rows = [env.step({"action": np.zeros(2, np.int32)}) for _ in range(3)]
    assert [row.obs["obs"][:, 0, 0, 0].tolist() for row in rows] == [[10, 10], [20, 20], [0, 0]]


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_resetting_a_few_lanes_at_a_time_gives_the_same_rows(monkeypatch, backend):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)

    def rows(simulator):
        with open_env(EnvSettings(), simulator, 70) as env:
            return jax.tree.map(np.asarray, collect(started(env, range(70)))[0])

    expected = rows(Walker)
    assert expected.last.sum(1).max() > 10  # That takes several turns, of one lane or three.
    assert_same(rows(HeavyWalker), expected)

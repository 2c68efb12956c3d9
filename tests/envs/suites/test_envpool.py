import ctypes.util

import numpy as np
import pytest

import oneiro
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from oneiro.envs.suites import envpool as suite
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import load_sheet

envpool = pytest.importorskip("envpool")
needs_qt = pytest.mark.skipif(not ctypes.util.find_library("Qt5Gui"), reason="ProcGen needs libqt5gui5")

SEEDS = np.array([5, 6, 7], np.int32)


def beside_the_original(settings, original, rows):
    """Yield each row with what EnvPool itself gives for the same actions."""
    rng = np.random.default_rng(0)
    with open_env(settings, None, 3) as env:
        assert np.array_equal(env.reset(SEEDS).obs["obs"], original.reset()[0])
        for _ in range(rows):
            if env.current.last.all():  # The pool is then seeded afresh.
                return
            action = rng.integers(original.action_space.n, size=3, dtype=np.int32)
            before, step = env.current, env.step({"action": action})
            obs, reward, terminated, truncated, _ = original.step(action)
            np.testing.assert_equal(
                (step.reward, step.terminal, step.last), (reward, terminated, terminated | truncated)
            )
            yield before, step, obs


def test_a_batch_is_envpools_own_with_true_final_observations_and_time_limits():
    original = envpool.make_gymnasium("CartPole-v1", num_envs=3, seed=5, max_episode_steps=15)
    endings = set()
    for _, step, obs in beside_the_original(
        EnvSettings(id="envpool:CartPole-v1", kwargs={"max_episode_steps": 15}), original, 80
    ):
        assert np.array_equal(step.obs["obs"], obs)
        fallen = abs(obs[:, 2]) > np.radians(12)
        assert (fallen | (step.extras["elapsed"] == 15) == step.last).all()
        endings |= set(step.terminal[step.last].tolist())
    assert endings == {True, False}


@needs_qt
def test_procgen_is_hard_and_an_episodes_last_picture_is_of_its_own_level():
    original = envpool.make_gymnasium("MazeHard-v0", num_envs=3, seed=SEEDS, channel_first=False)
    endings = set()
    for before, step, obs in beside_the_original(EnvSettings(id="procgen:maze"), original, 505):
        assert np.array_equal(step.obs["obs"], obs)
        # A move changes two cells of the maze, and a new level many more.
        assert np.array_equal((obs != before.obs["obs"]).mean((1, 2, 3)) > 0.02, step.first)
        for lane in np.flatnonzero(step.last):
            endings.add((step.terminal[lane], step.reward[lane], step.extras["elapsed"][lane] == 500))
    assert endings == {(True, 10, False), (False, 0, True)}


@pytest.mark.parametrize("env_id", ["envpool:CartPole-v1", pytest.param("procgen:bigfish", marks=needs_qt)])
def test_the_adapter_conforms(env_id):
    oneiro.checks.check_env(env_id, rows=100)


def test_a_batch_that_plays_other_episodes_than_single_environments_does_not_conform(monkeypatch):
    reset = suite.Pool.reset
    monkeypatch.setattr(suite.Pool, "reset", lambda pool, seed, **_: reset(pool, seed=seed + pool.num_envs))
    with pytest.raises(AssertionError, match="not those of single environments"):
        oneiro.checks.check_env("envpool:CartPole-v1", rows=100)


@pytest.mark.parametrize("batched", [True, False])
def test_only_single_environments_return_to_the_middle_of_a_later_episode(batched):
    with open_env(EnvSettings(id="envpool:CartPole-v1", batched=batched), None, 3) as env:
        env.reset(SEEDS)
        for action in np.random.default_rng(0).integers(2, size=(70, 3), dtype=np.int32):
            env.step({"action": action})
        assert env.restore(env.save()) != batched


def test_negative_observations_are_inside_an_unbounded_space():
    env = oneiro.make_env("envpool:AcrobotSwingup-v1")
    observations = [env.reset(seed=seed)[0] for seed in range(4)]
    assert min(obs["orientations"].min() for obs in observations) < 0
    assert all(obs in env.observation_space for obs in observations)


@needs_qt
def test_dreamers_recipe_opens_at_its_published_size():
    with open_env(resolve(load_sheet("recipe", "dreamer-v3-procgen")).env, None, 2) as env:
        assert env.reset(SEEDS[:2]).obs["obs"].shape == (2, 96, 96, 3)


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        ("envpool:CartPole-v1", {"max_episode_step": 3}, r"did you mean env\.kwargs\.max_episode_steps"),
        ("envpool:CartPole-v1", {"num_envs": 3}, "unknown setting"),
        ("envpool:CartPole-v1", {"num_threads": -1}, r"env\.kwargs\.num_threads"),
        ("envpool:Pong-v5", {"task": "pang"}, "unknown setting"),
        ("envpool:D1Basic-v1", {}, "use the doom: suite"),
        ("envpool:TicTacToe-v1", {}, "several players"),
        ("procgen:bigfish", {"difficulty": "memory"}, "choose from easy, hard"),
        pytest.param("procgen:maze", {"max_episode_steps": 20}, r"set env\.time_limit", marks=needs_qt),
        ("procgen:CoinRun", {}, "did you mean procgen:coinrun"),
    ],
)
def test_mistakes_are_named(env_id, kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(env_id, **kwargs)

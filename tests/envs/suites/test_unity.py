import contextlib
import random
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro.checks import check_env
from oneiro.envs.suites.unity import SUITE
from tests.envs.remote.interpreters import with_mlagents, write_build
from tests.envs.test_workers import is_running


@pytest.fixture(autouse=True)
def _scripted_builds(monkeypatch, tmp_path):
    for folder, name in [("", "Levers"), ("", "Camera"), ("", "Mixed"), ("nested", "Branches")]:
        write_build(tmp_path / "builds" / folder, name)
    monkeypatch.setenv("ONEIRO_UNITY_BUILDS", str(tmp_path / "builds"))
    monkeypatch.setenv("ONEIRO_UNITY_PYTHON", with_mlagents())
    yield
    assert not [path for path in tmp_path.glob("*.pid") if is_running(path.stem)], "a player was left running"


def opened(name="Levers", **kwargs):
    return contextlib.closing(oneiro.make_env(f"unity:{name}", **kwargs))


def test_a_build_that_is_started_for_each_episode_conforms():
    check_env(lambda: oneiro.make_env("unity:Levers", relaunch=True), rows=7)


def test_one_agent_is_followed_past_the_others_decisions_to_its_true_final_observation():
    with opened(parameters={"gravity": 9.5}, behaviour="Ball") as env:
        assert env.action_space == spaces.Box(-1, 1, (2,))
        draws = random.Random(5)
        start, _, next_start = draws.random(), draws.random(), draws.random()  # The scene restarts by itself too.
        assert env.reset(seed=5)[0]["state"] == pytest.approx([start, 0, 9.5, 0])
        steps = [env.step(np.array([0.5, 0.25], np.float32)) for _ in range(4)]
        assert [step[1:4] for step in steps] == [(1.25, False, False)] * 3 + [(1.25, False, True)]
        assert steps[-1][0]["state"] == pytest.approx([start, 4, 9.5, 0.75])
        assert env.reset(seed=6)[0]["state"][:2] == pytest.approx([next_start, 0])
        assert env.step(np.ones(2, np.float32))[1:4] == (2.5, True, False)


def test_a_camera_gives_bytes_with_channels_last_and_a_mask_says_what_is_allowed():
    with opened("Camera", graphics=True) as env:
        obs, info = env.reset(seed=0)
        assert obs in env.observation_space
        assert (obs["CameraSensor"].shape, obs["CameraSensor"][0, 0].tolist()) == ((8, 12, 3), [255, 51, 0])
        assert np.array_equal(env.render(), obs["CameraSensor"])
        assert info["action_mask"].tolist() == [True, True, True]
        assert env.step(0)[4]["action_mask"].tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("name", "space", "action", "total"),
    [
        ("Branches", spaces.MultiDiscrete([2, 3]), np.array([1, 2]), 3),
        (
            "Mixed",
            spaces.Dict(continuous=spaces.Box(-1, 1, (1,)), discrete=spaces.Discrete(3)),
            {"continuous": np.array([-0.25], np.float32), "discrete": 1},
            0.75,
        ),
    ],
)
def test_several_branches_and_mixed_actions_arrive(name, space, action, total):
    with opened(name) as env:
        env.reset(seed=0)
        assert (env.action_space, env.step(action)[0]["state"][3]) == (space, total)


@pytest.mark.parametrize("fault", ["kill", pytest.param("hang", marks=pytest.mark.long)])
def test_a_player_that_dies_or_hangs_is_reported(fault):
    with opened(timeout=10 if fault == "kill" else 3) as env:
        env.reset(seed=0)
        Path("fault").write_text(fault)
        with pytest.raises(oneiro.TrainingError, match="SIGKILL" if fault == "kill" else "hung|took too long"):
            env.step(np.zeros(2, np.float32))


def test_a_build_that_fails_to_start_again_is_reported_without_a_traceback(capfd):
    with opened(timeout=10) as env:
        Path("fault").write_text("refuse")
        with pytest.raises(oneiro.TrainingError, match="return code 3"):
            env.reset(seed=0)
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("levers", {}, "did you mean Levers"),
        ("Levers", {"behaviour": "Bat"}, r"no behaviour Bat\n.*one of Ball\?team=0"),
        ("Camera", {}, r"may be a camera.*\nset env\.kwargs\.graphics"),
        ("Levers", {"build": "/bin/sh"}, r"unknown setting env\.kwargs\.build"),
    ],
)
def test_mistakes_are_refused(name, kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        opened(name, **kwargs)


def test_an_id_cannot_reach_a_program_outside_the_users_folder(monkeypatch, tmp_path):
    write_build(tmp_path, "Stranger")
    assert SUITE.names() == ["Branches", "Camera", "Levers", "Mixed"]
    for name in ("Stranger", "../Stranger", str(tmp_path / "Stranger.x86_64")):
        with pytest.raises(oneiro.OneiroError, match="there is no Unity build"):
            opened(name)
    monkeypatch.delenv("ONEIRO_UNITY_BUILDS")
    with pytest.raises(oneiro.OneiroError, match="set ONEIRO_UNITY_BUILDS"):
        opened("Stranger")

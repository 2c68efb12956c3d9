import ctypes.util
import os
import subprocess
import sys

import numpy as np
import pytest

import oneiro
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 13), reason="dm-control does not install on this Python")


def test_an_episode_is_dm_controls_own_and_ends_by_time_limit():
    env = oneiro.make_env("dmc:cartpole-swingup")
    from dm_control import suite

    original = suite.load("cartpole", "swingup", {"random": int(np.random.default_rng(3).integers(2**32))})
    original.reset()
    env.reset(seed=3)
    for step, action in enumerate(np.random.default_rng(0).uniform(-1, 1, (1000, 1)), 1):
        expected, (obs, reward, terminated, truncated, _) = original.step(action), env.step(action)
        assert (reward, terminated, truncated) == (expected.reward, False, step == 1000)
        np.testing.assert_allclose(obs["position"], expected.observation["position"], atol=1e-6)


def test_the_adapter_conforms():
    oneiro.checks.check_env("dmc:walker-walk")


def test_a_single_number_is_observed_as_a_vector():
    env = oneiro.make_env("dmc:walker-walk")
    obs, _ = env.reset(seed=0)
    assert obs in env.observation_space
    assert {key: value.shape for key, value in obs.items()} == {"height": (1,), "orientations": (14,), "velocity": (9,)}


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="rendering without a display needs libosmesa6")
def test_pixels_render_without_a_display_and_follow_the_state():
    with open_env(EnvSettings(id="dmc:cartpole-swingup", pixels=True, action_repeat=20), None, 2) as env:
        start = env.reset(np.array([0, 0], np.int32)).obs["obs"]
        moved = env.step({"action": np.array([[-1.0], [1.0]], np.float32)}).obs["obs"]
    assert start.shape == (2, 64, 64, 3)
    assert np.array_equal(*start)
    assert not np.array_equal(*moved)


def test_without_opengl_the_state_works_and_pixels_name_the_package():
    script = "import oneiro; env = oneiro.make_env('dmc:cartpole-balance'); env.reset(); print('reset'); env.render()"
    environment = os.environ | {"MUJOCO_GL": "disable"}
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert result.stdout == "reset\n"
    assert "libosmesa6" in result.stderr.splitlines()[-1]


def test_a_mistyped_task_gets_the_nearest():
    with pytest.raises(oneiro.OneiroError, match="did you mean dmc:cartpole-swingup"):
        oneiro.make_env("dmc:cartpole_swingup")


@pytest.mark.parametrize(
    ("kwargs", "message"), [({"camera": 9}, "no camera 9"), ({"sise": 9}, r"did you mean env\.kwargs\.size")]
)
def test_a_wrong_setting_is_named(kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env("dmc:cartpole-swingup", **kwargs)

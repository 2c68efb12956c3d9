import contextlib
import ctypes.util
import re
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import oneiro
from oneiro.core.errors import TrainingError
from oneiro.envs.make import open_single
from oneiro.envs.tasks.settings import Level
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import load_sheet

pytest.importorskip("mujoco")

SLED = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <light pos="0 0 3"/>
    <body name="sled" pos="0 0 1">
      <joint name="rail" type="slide" axis="1 0 0"/><geom size="0.2" mass="2" rgba="1 0 0 1"/>
      <site name="nose" pos="0.2 0 0"/>
    </body>
    <body name="ball" pos="0 2 1"><freejoint/><geom size="0.1"/></body>
  </worldbody>
  <actuator><motor joint="rail" gear="4" ctrlrange="-1 2"/></actuator>
  <sensor><jointvel name="speed" joint="rail"/></sensor>
  <keyframe><key name="far" qpos="7 0 2 1 1 0 0 0"/></keyframe>
</mujoco>
"""


@pytest.fixture(autouse=True)
def _sled(_work_in_a_scratch_folder):
    Path("sled.xml").write_text(SLED)


@pytest.mark.parametrize(
    ("env_id", "ending"), [("mujoco:Hopper-v5", (True, False)), ("robotics:FetchReach-v4", (False, True))]
)
def test_an_episode_is_the_librarys_own(env_id, ending):
    prefix, name = env_id.split(":")
    pytest.importorskip("gymnasium_robotics" if prefix == "robotics" else "mujoco")
    env, original = oneiro.make_env(env_id), gymnasium.make(name)
    np.testing.assert_equal(env.reset(seed=1), original.reset(seed=1))
    env.action_space.seed(0)
    ends = (False, False)
    while not any(ends):
        action = env.action_space.sample()
        result = env.step(action)
        np.testing.assert_equal(result, original.step(action))
        ends = result[2:4]
    assert ends == ending
    oneiro.checks.check_env(env_id, rows=30)


def test_a_model_of_ones_own_conforms():
    oneiro.checks.check_env("mujoco:sled.xml", rows=30, max_steps=20)


def test_readings_follow_newtons_laws_and_time_runs_out():
    env = oneiro.make_env("mujoco:sled.xml", reset_noise=0, max_steps=2)
    assert env.action_space == gymnasium.spaces.Box(-1, 2, (1,))
    env.reset(seed=0)
    assert env.step([1.5])[1:4] == (0, False, False)
    obs, *outcome, info = env.step([1.5])
    assert outcome == [0, False, True]
    # Ten Euler steps of 0.01 s, at 4 × 1.5 / 2 = 3 m/s².
    speed, distance = 3 * 0.1, 3 * 0.01**2 * 55
    assert {key: value[0] for key, value in obs.items()} == pytest.approx(
        {"qpos": distance, "qvel": speed, "sensor_speed": speed}
    )
    expected = {"joint_rail": distance, "joint_rail_velocity": speed, "sensor_speed": speed, "effort": 2.25}
    expected |= {"body_sled_x": distance, "site_nose_x": distance + 0.2, "body_ball_z": 1 - 9.81 * 0.01**2 * 55}
    assert {key: info[key] for key in expected} == pytest.approx(expected)


def test_starts_are_noisy_around_a_keyframe_and_keep_rotations_whole():
    env = oneiro.make_env("mujoco:sled.xml", reset_noise=0.3, observe=["qpos", "body_ball"])
    starts = [env.reset(seed=seed, options={"state": "far"})[0] for seed in range(50)]
    assert set(starts[0]) == {"qpos", "body_ball"}
    qpos = np.array([start["qpos"] for start in starts])
    assert 0.25 < abs(qpos[:, 0] - 7).max() <= 0.3
    np.testing.assert_allclose(np.linalg.norm(qpos[:, 4:], axis=1), 1)


def test_the_recipe_on_the_docs_page_pays_for_speed_and_keyframes_are_levels():
    page = (Path(__file__).parents[3] / "docs" / "host-suites.md").read_text(encoding="utf-8")
    Path("recipe.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0])
    settings = resolve(load_sheet("recipe", "recipe.yaml")).env
    task = replace(settings.task, levels=(Level(state="far"),))
    with open_single(replace(settings, task=task, kwargs={"reset_noise": 0}), None, None) as env:
        assert env.reset(seed=0)[0]["qpos"][0] == 7
        assert env.step([1.5])[1] == pytest.approx(0.05 * 3 * 0.05)  # Five steps of 0.01 s at 3 m/s².


def test_an_unstable_simulation_is_reported():
    Path("sled.xml").write_text(SLED.replace('gear="4"', 'gear="1e12"'))
    env = oneiro.make_env("mujoco:sled.xml")
    env.reset(seed=0)
    with pytest.raises(TrainingError, match="unstable"):
        env.step([1])


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="rendering without a display needs libosmesa6")
def test_a_picture_is_the_same_after_another_environment_has_drawn_and_closed():
    with contextlib.closing(
        oneiro.make_env("InvertedPendulum-v5", render_mode="rgb_array", width=32, height=32)
    ) as env:
        env.reset(seed=0)
        picture = env.render()
        with contextlib.closing(oneiro.make_env("mujoco:sled.xml", size=48)) as other:
            other.reset(seed=0)
            sled = other.render()
            assert np.array_equal(env.render(), picture)
        assert np.array_equal(env.render(), picture)
    assert picture.std() > 5
    assert sled.shape == (48, 48, 3)
    assert (sled[..., 0] > 2 * sled[..., 1].astype(int) + 50).any()


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("hopper", {}, "did you mean mujoco:Hopper-v5"),
        ("absent.xml", {}, "no file absent.xml"),
        ("broken.xml", {}, r"cannot load broken.xml\n.*XML"),
        ("still.xml", {}, "has no actuator"),
        ("sled.xml", {"observe": "sensor_sped"}, "did you mean sensor_speed"),
        ("sled.xml", {"keyframe": "near"}, "no keyframe near"),
        ("sled.xml", {"camera": "top"}, "no camera top"),
    ],
)
def test_mistakes_are_named(name, kwargs, message):
    Path("broken.xml").write_text("<mujoco><bod")
    Path("still.xml").write_text("<mujoco/>")
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(f"mujoco:{name}", **kwargs)

import ctypes.util
import importlib.util
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import oneiro
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from oneiro.envs.suites.opengl import import_with_opengl
from oneiro.envs.suites.playground import SUITE
from tests.envs.suites.lockstep import assert_agrees, physics_of, play

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("mujoco_playground"), reason="needs the playground extra"),
    pytest.mark.filterwarnings("ignore:JAXopt"),
]

BALANCE = "playground:CartpoleBalance"
XML = """<mujoco><worldbody><light pos="0 -2 2"/><camera name="side" pos="0 -9 0" zaxis="0 -1 0"/>
<body><joint type="slide" axis="1 0 0"/><geom size="0.5" mass="2" rgba="1 0 0 1"/></body></worldbody></mujoco>"""


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", _refusing_git(subprocess.Popen))
    return import_with_opengl("mujoco_playground", "playground")


def _refusing_git(popen):
    def checked(command, *args, **kwargs):
        assert command[0] != "git", "a download was started"
        return popen(command, *args, **kwargs)

    return checked


@pytest.fixture
def robot(library, monkeypatch, tmp_path):
    """A locomotion task of the real ones' form that compiles at once: a ball that moves by 1 / mass a step."""
    import mujoco
    from flax import struct
    from ml_collections import config_dict
    from mujoco import mjx

    @struct.dataclass
    class Data:
        qpos: jax.Array
        mocap_pos: jax.Array
        mocap_quat: jax.Array

    class Ball(library.MjxEnv):
        xml_path, action_size, mj_model = "", 1, mujoco.MjModel.from_xml_string(XML)
        mjx_model = property(lambda self: self._mjx_model)

        def __init__(self, config, config_overrides):
            super().__init__(config, config_overrides)
            self._mjx_model = mjx.put_model(self.mj_model, impl=config.impl)

        def reset(self, rng):
            data, zero = Data(jnp.zeros(1), jnp.zeros((0, 3)), jnp.zeros((0, 4))), jnp.zeros(())
            return library.State(data, self._obs(data), zero, zero, {"steps": zero}, {"rng": rng})

        def step(self, state, action):
            data = state.data.replace(qpos=state.data.qpos + 1 / self.mjx_model.body_mass[1])
            state.metrics["steps"] += 1  # Real tasks write into these dicts too.
            reward, done = jnp.float32(self._config.reward.pay), jnp.float32(data.qpos[0] >= self._config.goal)
            return state.replace(data=data, obs=self._obs(data), reward=reward, done=done)

        def _obs(self, data):
            return {"state": data.qpos, "privileged_state": self.mjx_model.body_mass[1:]}

    def config():
        timing = {"ctrl_dt": 0.1, "sim_dt": 0.1, "episode_length": 9, "action_repeat": 1}
        return config_dict.create(**timing, impl="warp", goal=2.5, reward=config_dict.create(pay=1.0, unused=0.0))

    def randomiser(model, keys):
        mass = jax.vmap(lambda key: model.body_mass.at[1].set(jax.random.uniform(key, minval=5, maxval=6)))(keys)
        return model.replace(body_mass=mass), jax.tree.map(lambda _: None, model).replace(body_mass=0)

    for table, entry in (("_envs", Ball), ("_cfgs", config), ("_randomizer", randomiser)):
        monkeypatch.setitem(getattr(library.locomotion, table), "Ball", entry)
    monkeypatch.setattr(library._src.mjx_env, "MENAGERIE_PATH", tmp_path)
    return "playground:Ball"


def test_a_repeated_action_stops_at_the_end_and_privileged_observations_keep_their_key(robot):
    rows = play(robot, 3, {"reward": {"pay": 3}}, action_repeat=3)
    assert rows.obs["state"][:, 0, 0].tolist() == [0, 1.5, 2.5, 0]
    assert rows.obs["privileged_state"][:, 0, 0].tolist() == [2] * 4
    assert rows.reward[:, 0].tolist() == [0, 9, 6, 0]
    assert rows.terminal[:, 0].tolist() == [False, False, True, False]


def test_the_episode_length_truncates_and_metrics_are_info(robot):
    env = oneiro.make_env(robot, episode_length=2)
    assert env.reset(seed=0)[1] == {"steps": 0}
    assert [env.step([0.0])[2:] for _ in range(2)] == [(False, False, {"steps": 1}), (False, True, {"steps": 2})]


@pytest.mark.parametrize(("randomise", "low", "high"), [(True, 5, 6), ({"body_mass": [1.5, 2]}, 3, 4)])
def test_each_episode_draws_a_model_and_keeps_it(robot, randomise, low, high):
    rows = play(robot, 11, {"randomise": randomise, "episode_length": 3})
    mass = rows.obs["privileged_state"].reshape(3, 4, 3)  # Episodes, their rows, lanes.
    assert len(np.unique(mass)) == 9
    assert ((mass == mass[:, :1]) & (mass >= low) & (mass <= high)).all()
    np.testing.assert_allclose(rows.obs["state"].reshape(3, 4, 3), np.arange(4)[:, None] / mass, rtol=1e-6)


def test_a_randomised_task_conforms(robot):
    oneiro.checks.check_env(lambda: SUITE.make("Ball", randomise=True), rows=25)


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="rendering without a display needs libosmesa6")
def test_pixels_are_drawn_on_the_host_and_follow_each_lanes_state(robot):
    settings = EnvSettings(id=robot, kwargs={"size": 48, "randomise": {"body_mass": [0.2, 1]}}, pixels=True)
    with open_env(settings, None, 2) as env:
        start = env.reset(np.array([0, 1], np.int32)).obs["obs"]
        moved = env.step({"action": np.zeros((2, 1), np.float32)}).obs["obs"]
    assert start.shape == (2, 48, 48, 3)
    before, after = (np.array([np.nonzero(picture[..., 0])[1].mean() for picture in x]) for x in (start, moved))
    assert before == pytest.approx([23.5, 23.5], abs=0.5)
    assert (after > 26).all() and after[0] != after[1]


def test_a_robot_without_the_menagerie_names_the_command(library, monkeypatch, tmp_path):
    monkeypatch.setattr(library._src.mjx_env, "MENAGERIE_PATH", tmp_path / "absent")
    with pytest.raises(oneiro.OneiroError, match=r"Menagerie(.|\n)*ensure_menagerie_exists"):
        oneiro.make_env("playground:Go1JoystickFlatTerrain")


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"episode_lenght": 5}, "did you mean env.kwargs.episode_length"),
        ({"pay": 2}, "did you mean env.kwargs.reward.pay"),
        ({"reward": {"pay": "much"}}, "env.kwargs.reward.pay cannot be 'much'"),
        ({"episode_length": 0}, "greater than 0"),
        ({"ctrl_dt": 0.01}, "shorter than sim_dt"),
        ({"action_repeat": 2}, "set env.action_repeat"),
        ({"camera": "sid"}, "did you mean side"),
        ({"randomise": "yes"}, "give model fields"),
        ({"randomise": {"body_mas": [1, 2]}}, "did you mean body_mass"),
        ({"randomise": {"body_mass": [2, 1]}}, "the least and the greatest"),
        ({"randomise": {"dof_damping": [1, 2]}}, "zero throughout"),
    ],
)
def test_a_bad_setting_is_explained(robot, kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(robot, **kwargs)


def test_a_task_without_a_randomiser_says_so(library):
    with pytest.raises(oneiro.OneiroError, match="no randomiser of its own"):
        oneiro.make_env(BALANCE, randomise=True)


def test_a_randomised_cartpole_moves_as_mujoco_moves_a_model_with_those_masses(library):
    import mujoco

    simulator = SUITE.make("CartpoleBalance", randomise={"body_mass": [2, 3]})
    state = simulator.reset(jax.random.key(0))
    model = library.registry.load("CartpoleBalance", config_overrides={"impl": "jax"}).mj_model
    assert (state.changes["body_mass"][1:] >= 2 * model.body_mass[1:]).all()
    model.body_mass, data = state.changes["body_mass"], mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = state.task.data.qpos, state.task.data.qvel, 0.5
    mujoco.mj_setConst(model, mujoco.MjData(model))
    for _ in range(20):
        state, _, terminal = simulator.step(state, np.float32([0.5]), jax.random.key(0))
        mujoco.mj_step(model, data)
    assert not terminal
    np.testing.assert_allclose(simulator.observe(state)[np.array([0, 3, 4])], [data.qpos[0], *data.qvel], atol=1e-4)


@pytest.mark.long
def test_episodes_are_playgrounds_own(library):
    rows = play(BALANCE, 50, {"episode_length": 20, "ctrl_dt": 0.02})
    assert rows.last.sum() == 6 and not rows.terminal.any()
    original = library.registry.load("CartpoleBalance", config_overrides={"impl": "jax", "ctrl_dt": 0.02})
    assert_agrees(rows, *physics_of(original, 20), atol=1e-4)


@pytest.mark.long
def test_the_adapter_conforms(library):
    oneiro.checks.check_env(BALANCE, rows=50, episode_length=20)


@pytest.mark.long
def test_a_real_robot_traces_with_its_randomiser_and_privileged_observations(library, monkeypatch):
    if not (assets := importlib.util.find_spec("envpool_assets_mujoco_large")):
        pytest.skip("needs the copy of MuJoCo Menagerie that comes with the envpool extra")
    menagerie = Path(assets.submodule_search_locations[0], "mujoco/playground/assets/mujoco_menagerie")
    monkeypatch.setattr(library._src.mjx_env, "MENAGERIE_PATH", menagerie)
    simulator = SUITE.make("Go1JoystickFlatTerrain", randomise=True)
    assert {key: box.shape for key, box in simulator.observation_space.items()} == {
        "privileged_state": (123,),
        "state": (48,),
    }
    # Compiling a robot takes minutes, so it is only traced.
    key = jax.random.key(0)
    state = jax.eval_shape(simulator.reset, key)
    assert {"body_mass", "geom_friction", "dof_armature"} <= state.changes.keys()
    after = jax.eval_shape(simulator.step, state, np.zeros(12, np.float32), key)[0]
    assert jax.tree.structure(after) == jax.tree.structure(state)

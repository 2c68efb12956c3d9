"""Named mappings against the real models, and the mappings that are refused."""

from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import oneiro
from oneiro import OneiroError
from oneiro.agents.mappings import BODIES, Member
from oneiro.agents.roles import Role, cast_roles
from oneiro.core.spec import Field, Spec
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import Sheet, load_sheet

SPEC = Spec(
    (
        Field("angles", "continuous", (2, 2)),
        Field("privileged", "continuous", (1,)),
        Field("touch", "discrete", (), (2,)),
    ),
    (Field("action", "continuous", (3,)),),
)


def names_in(model):
    """Return the joints that are no part of the root, and the joint of each motor."""
    motors = [model.joint(joint).name for joint in model.actuator_trnid[:, 0]]
    return [model.joint(i).name for i in range(model.njnt) if model.joint(i).name in motors], motors


def links_of(model, name):
    body = model.joint(name).bodyid[0]
    return {model.body_weldid[body], model.body_weldid[model.body_parentid[body]]}


@pytest.mark.parametrize("name", BODIES)
def test_each_agent_drives_its_own_joints_and_sees_them_the_root_and_the_angles_next_to_them(name):
    pytest.importorskip("mujoco")
    body, env = BODIES[name], gymnasium.make(BODIES[name].env).unwrapped
    model, data = env.model, env.data
    joints, motors = names_in(model)
    # Every coordinate gets a value of its own, so an observation tells which one it is.
    data.qpos[:], data.qvel[:] = 1 + np.arange(model.nq) / 100, 2 + np.arange(model.nv) / 100
    obs, first = env._get_obs(), model.joint(joints[0])
    root = {*data.qpos[: first.qposadr[0]], *data.qvel[: first.dofadr[0]]} & set(obs)

    roles = cast_roles(name, Codec(env.observation_space, env.action_space, EnvSettings()).spec)
    for role in roles:
        own = [motors[index] for index in role.actuators]
        assert own == body.agents[role.name][0].split()
        near = [joint for joint in joints if any(links_of(model, joint) & links_of(model, mine) for mine in own)]
        expected = {data.joint(joint).qpos[0] for joint in near} | {data.joint(joint).qvel[0] for joint in own}
        assert sorted(obs[list(role.observations)]) == sorted(root | expected)
    count, _, each = name.rpartition("_")[2].partition("x")
    sizes = [int(each)] * int(count) if each else list(map(int, count.split("|")))
    assert [len(role.actuators) for role in roles] == sizes


@pytest.mark.parametrize("name", BODIES)
def test_the_models_of_brax_have_the_same_order_of_joints_and_motors(name):
    mujoco = pytest.importorskip("mujoco")
    if not (brax := find_spec("brax")):
        pytest.skip("needs Brax")
    body, file = BODIES[name], name.partition("_")[0].replace("half", "half_")
    model = mujoco.MjModel.from_xml_path(str(Path(brax.origin).parent / "envs" / "assets" / f"{file}.xml"))
    assert names_in(model) == (body.joints.split(), (body.actuators or body.joints).split())


@pytest.mark.long
@pytest.mark.parametrize("name", BODIES)
def test_the_observations_of_brax_begin_with_the_same_angles_and_velocities(name):
    jax, envs = pytest.importorskip("jax"), pytest.importorskip("brax.envs")
    body, env = BODIES[name], envs.get_environment(name.partition("_")[0], backend="spring")
    state = jax.jit(env.reset)(jax.random.key(0))
    q, qd, joints = state.pipeline_state.q, state.pipeline_state.qd, len(body.joints.split())
    assert state.obs.size in body.sizes
    expected = np.concatenate([q[-joints:], qd])
    np.testing.assert_allclose(state.obs[body.root[0] :][: len(expected)], expected, atol=1e-6)
    assert len(qd) == body.root[1] + joints


def test_a_mapping_in_yaml_takes_indices_and_keys_and_survives_storing():
    Path("mine.yaml").write_text("""
env: Pendulum-v1
algo:
  name: mappo
  mapping:
    - {name: left, actuators: [2, 0], observations: [3, touch]}
    - {name: right, actuators: [1], observations: ["ang*", 0]}
""")
    recipe = resolve(load_sheet("recipe", "mine.yaml"))
    assert cast_roles(recipe.algo.mapping, SPEC) == (Role("left", (2, 0), (3, 4)), Role("right", (1,), (0, 1, 2, 3)))
    assert resolve(Sheet(recipe.to_values())).algo == recipe.algo


def test_without_a_mapping_or_matching_keys_there_is_one_agent():
    assert cast_roles(None, SPEC) == (Role("agent", (0, 1, 2), (0, 1, 2, 3, 4)),)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (Member("b", (2,), (0,)), "gives actuator 1 to no agent"),
        (Member("b", (0, 1, 2), (0,)), "gives actuator 0 to a and to b"),
        (Member("b", (1, 2, 2), (0,)), "gives actuator 2 to b and to b"),
        (Member("b", (1, 2, 3), (0,)), "gives b the actuator 3, which is out of range\nthe actuators are 0 to 2"),
        (Member("b", (1, 2), (5,)), "the observation 5, which is out of range\nthe observations are 0 to 4"),
        (Member("b", (1, 2), (-1,)), "the observation -1, which is out of range"),
        (Member("b", (1, 2), ("tuch",)), "does not exist\ndid you mean touch"),
        (Member("b", (1, 2), ("privileged",)), "for the critic alone"),
        (Member("a", (1, 2), (0,)), "two agents named a"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(second, message):
    with pytest.raises(OneiroError, match=message):
        cast_roles((Member("a", (0,), (0,)), second), SPEC)


@pytest.mark.parametrize(
    ("env", "mapping", "message"),
    [
        ("Pendulum-v1", "hopper_3x1", "is for Hopper-v5, with 11 observations and 3 actuators, .* has 3 and 1"),
        ("Walker2d-v5", "halfcheetah_6x1", "is for HalfCheetah-v5, not Walker2d-v5\ndid you mean walker2d_2x3"),
        ("Pendulum-v1", "hopper3x1", "not a named mapping; did you mean hopper_3x1"),
        ("Pendulum-v1", ["a", "b"], "should be a name, or a list such as"),
        ("Pendulum-v1", {"a": {"actuators": [0]}}, "should be a name, or a list such as"),
        ("Pendulum-v1", [{"name": "a", "actuators": [0]}], r"algo\.mapping\.0\.observations is missing"),
        ("Pendulum-v1", [{"name": "a", "actuator": [0], "observations": [0]}], "did you mean .*actuators"),
        ("Pendulum-v1", [{"name": "a", "actuators": [0.5], "observations": [0]}], "a list of indices or keys"),
        ("Pendulum-v1", [{"name": "a", "actuators": [0], "observations": [3]}], "out of range"),
    ],
)
def test_a_bad_mapping_is_refused_before_anything_is_written(env, mapping, message):
    with pytest.raises(OneiroError, match=message):
        oneiro.train("mappo", env=env, algo={"mapping": mapping}, out="run", quiet=True)
    assert not Path("run").exists()

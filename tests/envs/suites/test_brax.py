import importlib.util

import jax
import numpy as np
import pytest

import oneiro
from oneiro.envs.suites.brax import SUITE
from tests.envs.suites.lockstep import assert_agrees, physics_of, play

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("brax"), reason="needs the brax extra"),
    pytest.mark.filterwarnings("ignore:Brax System", "ignore::DeprecationWarning:(brax|jaxopt).*"),
]

PENDULUM = "brax:inverted_pendulum"


@pytest.mark.long
def test_episodes_are_braxs_own_and_only_a_fall_is_terminal():
    rows = play(PENDULUM, 120, {"backend": "spring", "episode_length": 15})
    fallen = np.abs(rows.obs["obs"][..., 1]) > 0.2
    assert fallen.any() and (rows.last & ~fallen).any()
    assert (rows.terminal == fallen).all()
    from brax import envs

    assert_agrees(rows, *physics_of(envs.get_environment("inverted_pendulum", backend="spring"), 15), atol=1e-3)


@pytest.mark.long
def test_a_randomised_episode_is_braxs_own_in_a_system_with_those_gears():
    ranges = {"actuator": {"gear": [3, 3]}}
    simulator = SUITE.make("inverted_pendulum", backend="spring", n_frames=1, randomise=ranges)
    from brax import envs

    original = envs.get_environment("inverted_pendulum", backend="spring", n_frames=1)
    state = simulator.reset(jax.random.key(0))
    found = simulator.step(state, np.float32([0.2]), jax.random.key(0))[0]
    expected = jax.jit(original.step)(state.task, np.float32([0.6]))  # Thrice the gear is thrice the action.
    assert expected.obs[2] > 0.05
    np.testing.assert_allclose(simulator.observe(found), expected.obs, atol=1e-5)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"backend": "sprung"}, "should be 'generalized', 'spring'"),
        ({"frames": 2}, "did you mean env.kwargs.n_frames"),
        ({"randomise": True}, "give model fields"),
        ({"randomise": {"body_mass": [1, 2]}}, "not a field that this simulator's physics reads"),
        ({"backend": "mjx", "randomise": {"link.inertia.mass": [1, 2]}}, "not a field that this simulator's physics"),
    ],
)
def test_a_bad_setting_is_explained(kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(PENDULUM, **kwargs)


def test_the_adapter_conforms():
    oneiro.checks.check_env(PENDULUM, rows=40, backend="spring")

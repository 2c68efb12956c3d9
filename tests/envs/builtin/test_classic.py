import gymnasium
import jax
import numpy as np
import pytest
from numpy import pi
from scipy import stats

from oneiro.envs.builtin.suite import SUITE

# The corners of a box of states that reaches past every wall, speed limit and goal.
STATES = {
    "CartPole-v1": ([-2.5, -3, -0.23, -3], [2.5, 3, 0.23, 3]),
    "Acrobot-v1": ([-pi, -pi, -4 * pi, -9 * pi], [pi, pi, 4 * pi, 9 * pi]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Pendulum-v1": ([-10, -8], [10, 8]),
}


def transitions(name, **kwargs):
    """Step Gymnasium and the twin from the same states; return each one's (obs, reward, terminal)."""
    env, twin, rng = gymnasium.make(name, **kwargs).unwrapped, SUITE.make(name, **kwargs), np.random.default_rng(0)
    low, high = STATES[name]
    states = rng.uniform(low, high, (1500, len(low))).astype(np.float32)
    if isinstance(env.action_space, gymnasium.spaces.Box):
        actions = (1.5 * env.action_space.high * rng.uniform(-1, 1, (len(states), 1))).astype(np.float32)
    else:
        actions = rng.integers(env.action_space.n, size=len(states))
    expected = []
    for state, action in zip(states, actions, strict=True):
        env.reset(seed=0)
        env.state = state.astype(np.float64)
        expected.append(env.step(action)[:3])

    def step(state, action):
        state, reward, terminal = twin.step(state, action, jax.random.key(0))
        return twin.observe(state), reward, terminal

    return jax.jit(jax.vmap(step))(states, actions), [np.array(column) for column in zip(*expected, strict=True)]


@pytest.mark.parametrize(("name", "kwargs"), [*((name, {}) for name in STATES), ("Pendulum-v1", {"g": 3.0})])
def test_each_transition_is_gymnasiums(name, kwargs):
    (obs, reward, terminal), (true_obs, true_reward, true_terminal) = transitions(name, **kwargs)
    # At its top speeds, one step of Acrobot magnifies the rounding of float32 a thousandfold.
    np.testing.assert_allclose(obs, true_obs, atol=5e-3 if name == "Acrobot-v1" else 5e-6)
    assert np.median(abs(obs - true_obs)) < 1e-6
    np.testing.assert_allclose(reward, true_reward, atol=2e-5)
    np.testing.assert_array_equal(terminal, true_terminal)
    assert true_terminal.any() == (name != "Pendulum-v1")


@pytest.mark.parametrize("name", ["MountainCar-v0", "MountainCarContinuous-v0"])
def test_the_left_wall_stops_the_car(name):
    twin = SUITE.make(name)
    state, _, _ = twin.step(np.float32([-1.19, -0.05]), np.zeros(twin.action_space.shape), None)
    np.testing.assert_array_equal(state, np.float32([-1.2, 0]))


@pytest.mark.parametrize("name", STATES)
def test_starts_are_distributed_as_gymnasiums(name):
    env, twin = gymnasium.make(name), SUITE.make(name)
    expected = np.array([env.reset(seed=seed)[0] for seed in range(2000)])
    found = jax.jit(jax.vmap(lambda key: twin.observe(twin.reset(key))))(jax.random.split(jax.random.key(0), 2000))
    assert stats.ks_2samp(np.asarray(found), expected).pvalue.min() > 1e-3

from collections import Counter

import gymnasium
import jax
import numpy as np
import pytest

from oneiro import OneiroError
from oneiro.envs.builtin.suite import SUITE

TWINS = [
    ("FrozenLake-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False, "desc": ["SFH", "SFG"]}),
    ("FrozenLake8x8-v1", {}),
    ("CliffWalking-v1", {}),
    ("CliffWalkingSlippery-v1", {}),
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
]


def keys(count):
    return jax.random.split(jax.random.key(0), count)


@pytest.mark.parametrize(("name", "kwargs"), TWINS)
def test_every_state_and_action_has_gymnasiums_outcomes_at_its_rates(name, kwargs):
    env, twin, draws = gymnasium.make(name, **kwargs).unwrapped, SUITE.make(name, **kwargs), 600
    states, actions = np.indices((env.observation_space.n, env.action_space.n)).reshape(2, -1)
    step = jax.vmap(jax.vmap(twin.step, (None, None, 0)), (0, 0, None))
    found = np.stack(jax.jit(step)(states, actions, keys(draws)), -1)
    for state, action, outcomes in zip(states, actions, found, strict=True):
        chances = Counter()
        for chance, *outcome in env.P[state][action]:
            chances[tuple(outcome)] += chance
        counts = [(outcomes == outcome).all(1).sum() for outcome in chances]
        assert sum(counts) == draws
        assert abs(np.array(counts) / draws - list(chances.values())).max() < 0.06
        env.s = state
        assert env.step(action)[:3] in chances


@pytest.mark.parametrize(("name", "kwargs"), TWINS)
def test_starts_are_distributed_as_gymnasiums(name, kwargs):
    chances = gymnasium.make(name, **kwargs).unwrapped.initial_state_distrib
    starts = jax.jit(jax.vmap(SUITE.make(name, **kwargs).reset))(keys(30_000))
    counts = np.bincount(starts, minlength=len(chances))
    assert (abs(counts - 30_000 * chances) <= 4.5 * np.sqrt(30_000 * chances * (1 - chances))).all()


def test_taxi_masks_what_gymnasium_masks():
    env = gymnasium.make("Taxi-v4").unwrapped
    masks = jax.vmap(SUITE.make("Taxi-v4").action_mask)(np.arange(500))
    np.testing.assert_array_equal(masks, [env.action_mask(state) for state in range(500)])


def test_a_fickle_passenger_is_refused():
    with pytest.raises(OneiroError, match="use env=Taxi-v4"):
        SUITE.make("Taxi-v4", fickle_passenger=True)


@pytest.mark.parametrize(("kwargs", "chances"), [({}, [0.1, 1]), ({"chances": [0, 0.5, 0.8]}, [0, 0.5, 0.8])])
def test_each_arm_of_the_bandit_pays_at_its_rate_and_ends_the_episode(kwargs, chances):
    pull = jax.vmap(jax.vmap(SUITE.make("Bandit-v0", **kwargs).step, (None, None, 0)), (None, 0, None))
    _, reward, terminal = jax.jit(pull)(0, np.arange(len(chances)), keys(10_000))
    np.testing.assert_allclose(np.mean(reward, 1), chances, atol=0.02)
    assert terminal.all()


@pytest.mark.parametrize("chances", [[], [0.5, 1.5]])
def test_the_bandit_refuses_chances_that_are_not_probabilities(chances):
    with pytest.raises(OneiroError, match="from 0 to 1"):
        SUITE.make("Bandit-v0", chances=chances)

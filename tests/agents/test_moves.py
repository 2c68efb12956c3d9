import itertools

import jax
import numpy as np
import pytest

from oneiro import OneiroError
from oneiro.agents.moves import Behaviour, Move, Moves, Uniform, clip
from oneiro.core.spec import Field
from oneiro.core.step import Step
from oneiro.numerics.distributions import Categorical, Normal
from oneiro.numerics.noise import draw

MIXED = Moves(
    (Field("a", "discrete", (2,), (2, 3)), Field("b", "continuous", (1, 2)), Field("c", "discrete", (), (2,)))
)
COMBINATIONS = np.array(list(itertools.product(range(2), range(3), range(2))))
MASK = np.array([[1, 1, 0, 1, 1, 1, 1, 1, 0]], bool)  # The second part of a is not 0, and c is 0.


def test_every_combination_is_one_choice_and_comes_back_as_it_was():
    move = Move(np.arange(24, dtype=np.float32).reshape(12, 2), np.arange(12))
    action, back = jax.jit(lambda move: (MIXED.action(move), MIXED.of(MIXED.action(move))))(move)
    assert np.column_stack([action["a"], action["c"]]).tolist() == COMBINATIONS.tolist()
    assert action["b"].shape == (12, 1, 2)
    jax.tree.map(np.testing.assert_array_equal, back, move)


def test_warm_up_takes_every_allowed_action_alike_and_no_other():
    def act(key):
        step = Step({}, {}, *[None] * 4, {"action_mask": MASK.repeat(4000, 0)})
        return Uniform(MIXED)(None, step, draw(Uniform(MIXED).noise, key, (4000,)))[1]

    action = jax.jit(act)(np.uint32([0, 0]))
    taken, counts = np.unique(np.column_stack([action["a"], action["c"]]), axis=0, return_counts=True)
    assert taken.tolist() == [[0, 1, 0], [0, 2, 0], [1, 1, 0], [1, 2, 0]]
    assert counts == pytest.approx([1000] * 4, abs=100)
    assert np.quantile(action["b"], [0, 0.25, 1]) == pytest.approx([-1, -0.5, 1], abs=0.04)


def test_details_give_each_parts_own_probabilities_and_bounded_spreads():
    chances = np.arange(1, 13) / 78
    numbers = Normal(np.float32([[0, 1]]), np.log(np.float32([[0.5, 0.5]])))
    details = jax.jit(lambda: MIXED.details(Behaviour(numbers, clip, Categorical(np.log(chances)[None, None]))))()
    first, second, third = ([chances[column == value].sum() for value in range(3)] for column in COMBINATIONS.T)
    np.testing.assert_allclose(details["probabilities/a"], [[first, second]], 1e-5)
    np.testing.assert_allclose(details["probabilities/c"], [[third[:2]]], 1e-5)
    np.testing.assert_allclose([details["mean/b"], details["std/b"]], [[[0, 1]], [[0.5, 0.25]]], 1e-5)


def test_too_many_combinations_are_refused_with_algorithms_that_take_them():
    with pytest.raises(OneiroError, match=r"(?s)8,192 combinations.*ppo"):
        Moves((Field("keys", "discrete", (13,), (2,) * 13),))

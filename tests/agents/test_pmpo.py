import jax
import numpy as np
import pytest

from oneiro.agents.pmpo import pmpo_loss, preferences
from oneiro.core.spec import Field
from oneiro.numerics.distributions import ActionDistribution, Categorical, Normal

CHANCES = np.array([[0.5, 0.5], [0.2, 0.8], [0.9, 0.1], [0.3, 0.7], [0.6, 0.4]], np.float32)
ADVANTAGE = np.array([3.0, 0.0, 0.1, -2.0, -50.0])
REAL = np.array([True, True, True, True, False])


@jax.jit
def loss(advantage, real, prior=CHANCES):
    fields = (Field("a", "discrete", (), (2,)),)
    policy, prior = (ActionDistribution(fields, (Categorical(jax.numpy.log(x)[:, None]),)) for x in (CHANCES, prior))
    return pmpo_loss(policy, prior, {"a": np.zeros(5, int)}, preferences(advantage, real, 0.6), 0.3)[0]


def test_good_and_bad_actions_are_averaged_apart_and_only_signs_count():
    expected = 0.4 * np.log(0.3) - 0.6 * np.log([0.5, 0.2, 0.9]).mean()
    assert loss(ADVANTAGE, REAL) == pytest.approx(expected, rel=1e-5)
    assert loss(1000 * ADVANTAGE, REAL) == loss(ADVANTAGE, REAL)


def test_an_empty_set_adds_nothing():
    assert loss(np.abs(ADVANTAGE), REAL) == pytest.approx(-0.6 * np.log(CHANCES[:4, 0]).mean(), rel=1e-5)
    assert loss(ADVANTAGE, np.zeros(5, bool)) == 0


def test_the_divergence_runs_from_the_policy_to_the_prior():
    expected = 0.3 * (CHANCES * np.log(CHANCES / 0.5)).sum(1)[:4].mean()
    assert loss(ADVANTAGE, REAL, np.full_like(CHANCES, 0.5)) - loss(ADVANTAGE, REAL) == pytest.approx(
        expected, rel=1e-4
    )


def test_the_divergence_of_normals_equals_its_integral():
    x = np.linspace(-20, 20, 40_001)
    ours, theirs = (
        -(((x - mean) / std) ** 2) / 2 - np.log(std * np.sqrt(2 * np.pi)) for mean, std in ((1, 0.5), (-1, 2))
    )
    found = Normal(np.ones((1, 1)), np.log([[0.5]])).divergence(Normal(-np.ones((1, 1)), np.log([[2.0]])))
    assert found.item() == pytest.approx((np.exp(ours) * (ours - theirs)).sum() / 1000, rel=1e-4)

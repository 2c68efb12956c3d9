import gymnasium
import numpy as np
import pytest

from oneiro.checks import check_env
from oneiro.checks.known_answers import Aim
from oneiro.core.registry import SUITES

SUITE_IDS = [*(f"compiled:{name}" for name in SUITES["compiled"].names()), "atari:breakout"]


@pytest.mark.parametrize("env", [*SUITE_IDS, "CartPole-v1", "Blackjack-v1", "LunarLanderContinuous-v3", Aim])
def test_every_adapter_conforms(env):
    check_env(env)


def test_an_environment_that_ignores_its_seed_fails():
    def unseeded():
        return gymnasium.wrappers.TransformObservation(Aim(), lambda _: np.random.default_rng().random(1), None)

    with pytest.raises(AssertionError, match="same seeds and actions gave other episodes"):
        check_env(unseeded)

"""The ids of the `compiled:` suite."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from oneiro.core.interfaces import Simulator
from oneiro.envs.builtin.blackjack import Blackjack
from oneiro.envs.builtin.classic import Acrobot, CartPole, ContinuousMountainCar, MountainCar, Pendulum
from oneiro.envs.builtin.tabular import bandit, twin_from_tables
from oneiro.envs.games.bricks import Bricks
from oneiro.envs.games.catch import Catch
from oneiro.envs.games.key_door import KeyDoor

_TABULAR = ("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4")
_MAKERS: dict[str, Callable[..., Simulator]] = {
    "Acrobot-v1": Acrobot,
    "Bandit-v0": bandit,
    "Blackjack-v1": Blackjack,
    "Bricks-v0": Bricks,
    "CartPole-v1": CartPole,
    "Catch-v0": Catch,
    "KeyDoor-v0": KeyDoor,
    "MountainCar-v0": MountainCar,
    "MountainCarContinuous-v0": ContinuousMountainCar,
    "Pendulum-v1": Pendulum,
    **{name: partial(twin_from_tables, name) for name in _TABULAR},
}


class _CompiledSuite:
    def names(self) -> Sequence[str]:
        return sorted(_MAKERS)

    def make(self, name: str, **kwargs: Any) -> Simulator:
        return _MAKERS[name](**kwargs)


SUITE = _CompiledSuite()

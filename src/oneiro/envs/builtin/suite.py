"""The ids of the `compiled:` suite."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from oneiro.core.interfaces import Simulator
from oneiro.envs.builtin.blackjack import Blackjack
from oneiro.envs.builtin.classic import Acrobot, CartPole, ContinuousMountainCar, MountainCar, Pendulum
from oneiro.envs.builtin.tabular import bandit, twin_from_tables
from oneiro.envs.games.bricks import Bricks
from oneiro.envs.games.catch import Catch
from oneiro.envs.games.key_door import KeyDoor
from oneiro.envs.games.maze import Maze
from oneiro.envs.settings import EnvSettings

_TABULAR = ("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4")
_OUR_OWN: dict[str, Callable[..., Simulator]] = {
    "Bandit-v0": bandit,
    "Bricks-v0": Bricks,
    "Catch-v0": Catch,
    "KeyDoor-v0": KeyDoor,
    "Maze-v0": Maze,
}
_MAKERS: dict[str, Callable[..., Simulator]] = {
    **_OUR_OWN,
    "Acrobot-v1": Acrobot,
    "Blackjack-v1": Blackjack,
    "CartPole-v1": CartPole,
    "MountainCar-v0": MountainCar,
    "MountainCarContinuous-v0": ContinuousMountainCar,
    "Pendulum-v1": Pendulum,
    **{name: partial(twin_from_tables, name) for name in _TABULAR},
}


class _CompiledSuite:
    """oneiro's own, in pure JAX: twins of Gymnasium's small tasks, a bandit and four games."""

    def names(self) -> Sequence[str]:
        return sorted(_MAKERS)

    def make(self, name: str, **kwargs: Any) -> Simulator:
        return _MAKERS[name](**kwargs)

    def reference(self, name: str, settings: EnvSettings) -> EnvSettings:
        """A twin has the id of its original."""
        return settings if name in _OUR_OWN else replace(settings, id=name)


SUITE = _CompiledSuite()

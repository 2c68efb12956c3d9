"""The `procgen:` suite: ProcGen (Cobbe et al., 2020) through EnvPool, as `procgen:game`."""

from collections.abc import Sequence
from typing import Any

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.extras import import_extra
from oneiro.envs.suites.envpool import OneLane, Pool

_GAMES = (
    *("bigfish", "bossfight", "caveflyer", "chaser", "climber", "coinrun", "dodgeball", "fruitbot"),
    *("heist", "jumper", "leaper", "maze", "miner", "ninja", "plunder", "starpilot"),
)
_MOVES = ("LEFT+DOWN", "LEFT", "LEFT+UP", "DOWN", "NOOP", "UP", "RIGHT+DOWN", "RIGHT", "RIGHT+UP")


class Game(OneLane):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def get_action_meanings(self) -> list[str]:
        return [*_MOVES, "FIRE", *(f"SPECIAL_{number}" for number in range(2, 7))]


class _ProcgenSuite:
    """ProcGen's 16 games, with a new level in each episode. They need Qt 5 (libqt5gui5) too."""

    extra, package = "envpool", "envpool"

    def names(self) -> Sequence[str]:
        return _GAMES

    def make(self, name: str, **kwargs: Any) -> Game:
        return Game(self.make_batch(name, 1, **kwargs))

    def make_batch(self, name: str, lanes: int, /, difficulty: str = "hard", **kwargs: Any) -> Pool:
        known = import_extra(self.package, self.extra).list_all_envs()
        levels = ("easy", "hard", "extreme", "memory", "exploration")
        tasks = {level: task for level in levels if (task := f"{name.title()}{level.title()}-v0") in known}
        if difficulty not in list(tasks):
            raise OneiroError(f"procgen:{name} has no difficulty {difficulty}", suggest(str(difficulty), tasks))
        return Pool(tasks[difficulty], lanes, {"channel_first": False} | kwargs)


SUITE = _ProcgenSuite()

"""The `crafter:` suite: Crafter (Hafner, 2021), as `crafter:reward` and `crafter:noreward`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field

from oneiro.core import settings
from oneiro.core.extras import import_extra
from oneiro.core.settings import Count


@dataclass(frozen=True, kw_only=True)
class Rules:
    size: Annotated[int, Field(ge=16)] = 64
    area: Annotated[int, Field(ge=16)] = 64
    """The side of the world, in cells."""
    max_steps: Count = 10_000


class Crafter(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, pays: bool, rules: Rules) -> None:
        crafter = import_extra("crafter", "crafter")
        self._game = game = crafter.Env((rules.area,) * 2, size=rules.size, reward=pays, length=rules.max_steps, seed=0)
        # Crafter picks the creature to remove by its place in a set, which depends on addresses in memory.
        balance = game._balance_chunk
        game._balance_chunk = lambda chunk, things: balance(chunk, sorted(things, key=lambda thing: thing.pos.tolist()))
        self._achievements = [f"achievement_{name}" for name in crafter.constants.achievements]
        self.observation_space = spaces.Box(0, 255, (rules.size, rules.size, 3), np.uint8)
        self.action_space = spaces.Discrete(len(game.action_names))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._game._seed, self._game._episode = int(self.np_random.integers(2**31)), 0
        self._picture = self._game.reset()
        return self._picture, self._info()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._picture, reward, over, report = self._game.step(action)
        dead = report["discount"] == 0
        return self._picture, float(reward), dead, bool(over) and not dead, self._info()

    def render(self) -> Any:
        return self._picture.copy()  # Drawing the night afresh would use up the world's random numbers.

    def get_action_meanings(self) -> list[str]:
        return list(self._game.action_names)

    def _info(self) -> dict[str, int]:
        player = self._game._player
        counts, (x, y) = player.achievements.values(), player.pos.tolist()
        achievements = dict(zip(self._achievements, counts, strict=True))
        return achievements | player.inventory | {"achievements": sum(map(bool, counts)), "x": x, "y": y}


class _CrafterSuite:
    """Crafter, an open world of survival and crafting, from pixels."""

    extra, package = "crafter", "crafter"

    def names(self) -> Sequence[str]:
        return ["reward", "noreward"]

    def make(self, name: str, **kwargs: Any) -> Crafter:
        return Crafter(name == "reward", settings.build(Rules, kwargs, prefix="env.kwargs."))


SUITE = _CrafterSuite()

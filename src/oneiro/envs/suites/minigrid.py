"""The `minigrid:` suite: MiniGrid and BabyAI (Chevalier-Boisvert et al., 2023), by their Gymnasium ids."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from oneiro.core import settings
from oneiro.core.extras import import_extra
from oneiro.envs.gymnasium_ids import make_registered, registered_by

WORDS = (
    *("", "red", "green", "blue", "purple", "yellow", "grey", "key", "ball", "box", "door", "object", "goal"),
    *("go", "pick", "put", "open", "next", "and", "then", "after", "left", "right", "front", "behind"),
)
"""A mission is observed as the places of its words here, padded with 0. Its other words tell nothing more."""

_NUMBERS = {word: number for number, word in enumerate(WORDS)}
_LONGEST, _LONGEST_IN_BABYAI = 12, 36
_CELL = (11, 6, 3)  # The kinds of object, colours and states.
_TILE = 8


@dataclass(frozen=True, kw_only=True)
class _Sight:
    observe: Literal["cells", "pixels"] = "cells"


class Grid(gymnasium.Wrapper):
    """Observes the agent's view and direction, and the mission where it is not always the same."""

    def __init__(self, env: gymnasium.Env, pixels: bool) -> None:
        super().__init__(env)
        grid: Any = env.unwrapped
        self._grid, self._pixels, side = grid, pixels, grid.agent_view_size
        parts: dict[str, spaces.Space] = {"direction": spaces.Discrete(4)}
        if pixels:
            parts["image"] = spaces.Box(0, 255, (side * _TILE, side * _TILE, 3), np.uint8)
        else:
            parts["cells"] = spaces.MultiDiscrete(np.tile(_CELL, (side, side, 1)), np.uint8)
        varies = grid.observation_space["mission"].ordered_placeholders is not None
        self._length = _LONGEST_IN_BABYAI if hasattr(grid, "gen_mission") else _LONGEST * varies
        if self._length:
            parts["mission"] = spaces.MultiDiscrete([len(WORDS)] * self._length)
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict]:
        if hasattr(self._grid, "locked_room"):
            self._grid.locked_room = None  # BabyAI would let the previous episode's shape this one's mission.
        with contextlib.redirect_stdout(None):  # BabyAI prints a line for each level that it rejects.
            obs, _ = self.env.reset(seed=seed, options=options)
        words = [_NUMBERS[word] for word in re.findall("[a-z]+", obs["mission"]) if word in _NUMBERS]
        self._mission = {"mission": np.array((words + [0] * self._length)[: self._length])} if self._length else {}
        return self._observe(obs)

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict]:
        obs, reward, terminated, truncated, _ = self.env.step(action)
        obs, info = self._observe(obs)
        return obs, float(reward), terminated, truncated, info

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self._grid.actions][: self._grid.action_space.n]

    def _observe(self, obs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, int]]:
        grid, direction = self._grid, int(obs["direction"])
        view = {"image": grid.get_frame(tile_size=_TILE, agent_pov=True)} if self._pixels else {"cells": obs["image"]}
        x, y = map(int, grid.agent_pos)
        info = {"x": x, "y": y, "direction": direction, "carrying": int(grid.carrying is not None)}
        return {"direction": direction, **view, **self._mission}, info


class _MiniGridSuite:
    """MiniGrid and BabyAI: small grids, seen in part, with missions."""

    extra, package = "minigrid", "minigrid"

    def names(self) -> Sequence[str]:
        import_extra(self.package, self.extra)
        # The WFC levels grow from pictures that the package leaves out.
        return [name for name in registered_by(self.package) if "-WFC-" not in name]

    def make(self, name: str, observe: str = "cells", **kwargs: Any) -> Grid:
        import_extra(self.package, self.extra)
        pixels = settings.build(_Sight, {"observe": observe}, prefix="env.kwargs.").observe == "pixels"
        return Grid(make_registered(gymnasium.spec(name), **{"render_mode": "rgb_array"} | kwargs), pixels)


SUITE = _MiniGridSuite()

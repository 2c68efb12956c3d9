"""One long maze whose only reward lies at its far end."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jaxtyping import Array

from oneiro.core.errors import OneiroError
from oneiro.envs.games.canvas import NIGHT, SLATE, SNOW, TEAL

_PLAN = (
    "#################",
    "#S..#.......#...#",
    "###.#.#####.#.#.#",
    "#...#...#.#...#.#",
    "#.#####.#.#####.#",
    "#.......#.....#.#",
    "#.#######.###.#.#",
    "#...#.....#.....#",
    "#####.#####.#####",
    "#.....#...#.#...#",
    "#.#####.#.#.#.#.#",
    "#...#...#.#...#.#",
    "###.#.###.#####.#",
    "#.....#...#.....#",
    "#.#####.###.#####",
    "#...#..G#.......#",
    "#################",
)
_SIDE, _SQUARES = len(_PLAN), np.array(list("".join(_PLAN)))
_START, _GOAL = (int(np.flatnonzero(mark == _SQUARES)[0]) for mark in "SG")
_MOVES = np.array([-_SIDE, 1, _SIDE, -1], np.int32)
_PIXELS = 12


class Walker(NamedTuple):
    square: Array
    """Counted row by row."""
    move: Array
    """The previous one, as a change of square."""


class Maze:
    """The actions are up, right, down and left, and the observation is the agent's square. Reaching the goal pays 1.

    With probability `sticky` a step repeats the previous move in place of the chosen one. `info` has `x` and `y`.
    """

    time_limit = 300
    render_fps = 10
    action_space: Discrete = Discrete(4)
    observation_space: Discrete = Discrete(_SIDE**2)

    def __init__(self, sticky: float = 0.0) -> None:
        if isinstance(sticky, bool) or not isinstance(sticky, int | float) or not 0 <= sticky < 1:
            raise OneiroError(f"the maze's sticky cannot be {sticky!r}", "give a chance from 0 to below 1")
        self._sticky = sticky

    def reset(self, key: Array) -> Walker:
        return Walker(jnp.int32(_START), jnp.int32(0))

    def step(self, state: Walker, action: Array, key: Array) -> tuple[Walker, Array, Array]:
        move = jnp.asarray(_MOVES)[action]
        if self._sticky:
            move = jnp.where(jax.random.uniform(key) < self._sticky, state.move, move)
        square = jnp.where(jnp.asarray(_SQUARES == "#")[state.square + move], state.square, state.square + move)
        return Walker(square, move), 1.0 * (square == _GOAL), square == _GOAL

    def observe(self, state: Walker) -> Array:
        return state.square

    def info(self, state: Walker) -> dict[str, Array]:
        return {"x": state.square % _SIDE, "y": state.square // _SIDE}

    def get_action_meanings(self) -> list[str]:
        return ["UP", "RIGHT", "DOWN", "LEFT"]

    def render(self, state: Walker) -> np.ndarray:
        colours = np.where((_SQUARES == "#")[:, None], SLATE, NIGHT)
        colours[_GOAL], colours[int(state.square)] = TEAL, SNOW
        return colours.astype(np.uint8).reshape(_SIDE, _SIDE, 3).repeat(_PIXELS, 0).repeat(_PIXELS, 1)

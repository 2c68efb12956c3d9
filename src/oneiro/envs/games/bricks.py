"""Break a wall of bricks with a ball and a paddle."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jaxtyping import Array, Bool

from oneiro.envs.games.canvas import CORAL, GOLD, SNOW, TEAL, Canvas

_CELLS, _WALL_TOP, _PADDLE_ROW, _REACH = 16, 2, 15, 2
_ROW_COLOURS = (CORAL, (252, 152, 88), GOLD)
_WALL = (len(_ROW_COLOURS), _CELLS // 2)


class Scene(NamedTuple):
    x: Array
    y: Array
    dx: Array
    dy: Array
    paddle_x: Array
    bricks: Bool[Array, "rows columns"]


class Bricks:
    """Each of 24 bricks pays 1. The episode ends when the ball is missed or the wall is gone.

    The actions are left, stay and right. The ball moves diagonally, and leaves the paddle towards the
    side that it struck. Its trail shows where it is heading, so one frame tells the whole state.
    """

    time_limit = 1000
    action_space: Discrete = Discrete(3)

    def __init__(self, size: int = 32) -> None:
        self._canvas = Canvas(size, _CELLS)
        self.observation_space = self._canvas.space

    def reset(self, key: Array) -> Scene:
        x, side = jax.random.randint(key, (2,), jnp.array([2, 0]), jnp.array([_CELLS - 2, 2]))
        return Scene(x, jnp.int32(6), 2 * side - 1, jnp.int32(1), jnp.int32(_CELLS // 2), jnp.ones(_WALL, bool))

    def step(self, state: Scene, action: Array, key: Array) -> tuple[Scene, Array, Array]:
        paddle_x = jnp.clip(state.paddle_x + action - 1, _REACH, _CELLS - 1 - _REACH)
        dx = jnp.where((state.x + state.dx < 0) | (state.x + state.dx >= _CELLS), -state.dx, state.dx)
        dy = jnp.where(state.y + state.dy < 0, 1, state.dy)
        x, y = state.x + dx, state.y + dy

        rows, columns = np.indices(_WALL)
        struck = state.bricks & (rows == y - _WALL_TOP) & (columns == x // 2)
        returned = (y == _PADDLE_ROW) & (jnp.abs(x - paddle_x) <= _REACH)
        # A brick turns the ball back where it is. On the paddle it slides one cell, which changes its diagonals.
        bounced = struck.any() | returned
        state = Scene(
            jnp.where(struck.any(), state.x, x),
            jnp.where(bounced, state.y, y),
            jnp.where(returned & (x != paddle_x), jnp.sign(x - paddle_x), dx),
            jnp.where(bounced, -dy, dy),
            paddle_x,
            state.bricks & ~struck,
        )
        return state, 1.0 * struck.any(), (state.y == _PADDLE_ROW) | ~state.bricks.any()

    def observe(self, state: Scene) -> Array:
        canvas = self._canvas
        wall = [
            (canvas.tiles(state.bricks[row : row + 1], top=_WALL_TOP + row, width=2, gap=0.25), colour)
            for row, colour in enumerate(_ROW_COLOURS)
        ]
        return canvas.paint(
            *wall,
            (0.4 * canvas.disc(state.x - state.dx, state.y - state.dy, 0.55), SNOW),
            (canvas.box(state.paddle_x, _PADDLE_ROW, 2 * _REACH + 1, 1, radius=0.4), TEAL),
            (canvas.disc(state.x, state.y, 0.75), SNOW),
        )

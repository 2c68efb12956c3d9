"""Catch a falling ball."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from gymnasium.spaces import Discrete
from jaxtyping import Array

from oneiro.envs.games.canvas import GOLD, TEAL, Canvas

_LEFT, _RIGHT, _TOP, _FLOOR = 1, 14, 1, 14


class Scene(NamedTuple):
    ball_x: Array
    ball_y: Array
    paddle_x: Array


class Catch:
    """One ball falls for 13 steps, which is just enough to cross the field. Catching it pays 1.

    The actions are left, stay and right. The paddle reaches 3 of the 14 columns, so no policy that
    ignores the ball catches more than 21%.
    """

    time_limit = None
    action_space: Discrete = Discrete(3)

    def __init__(self, size: int = 32) -> None:
        self._canvas = Canvas(size, cells=16)
        self.observation_space = self._canvas.space

    def reset(self, key: Array) -> Scene:
        ball_x, paddle_x = jax.random.randint(key, (2,), _LEFT, _RIGHT + 1)
        return Scene(ball_x, jnp.int32(_TOP), paddle_x)

    def step(self, state: Scene, action: Array, key: Array) -> tuple[Scene, Array, Array]:
        state = Scene(state.ball_x, state.ball_y + 1, jnp.clip(state.paddle_x + action - 1, _LEFT, _RIGHT))
        landed = state.ball_y >= _FLOOR
        return state, 1.0 * (landed & (jnp.abs(state.ball_x - state.paddle_x) <= 1)), landed

    def observe(self, state: Scene) -> Array:
        canvas = self._canvas
        return canvas.paint(
            (canvas.box(state.paddle_x, 14.9, 3, 1.2, radius=0.5), TEAL),
            (canvas.disc(state.ball_x, state.ball_y - 0.5, 1), GOLD),
        )

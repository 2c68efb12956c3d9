"""Find a key, open a door and reach the goal, seeing only what is near."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jax import lax
from jaxtyping import Array, Bool, Int

from oneiro.envs.games.canvas import CORAL, GOLD, NIGHT, SLATE, SNOW, TEAL, Canvas

_ROOMS, _SIDE, _SIGHT = 4, 9, 2
_MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)], np.int32)
Place = Int[Array, " 2"]
"""A row and a column."""


class Scene(NamedTuple):
    walls: Bool[Array, "side side"]
    agent: Place
    key: Place
    door: Place
    goal: Place
    has_key: Array
    is_open: Array


class KeyDoor:
    """A new maze each episode, in two halves with a locked door between. Only reaching the goal pays, 1.

    The actions are up, right, down and left. The agent and the key start in the left half, and the goal
    lies in the right one. The picture shows the 5 × 5 cells around the agent, of 9 × 9.
    """

    time_limit = 100
    action_space: Discrete = Discrete(4)

    def __init__(self, size: int = 32) -> None:
        self._canvas = Canvas(size, cells=2 * _SIGHT + 1)
        self.observation_space = self._canvas.space

    def reset(self, key: Array) -> Scene:
        maze_key, place_key = jax.random.split(key)
        half = _ROOMS * _ROOMS // 2
        start, apart, goal, door_row = jax.random.randint(place_key, (4,), 0, jnp.array([half, half - 1, half, _ROOMS]))
        door = jnp.stack([2 * door_row + 1, _SIDE // 2])
        walls = _carve(maze_key).at[door[0], door[1]].set(False)
        no = jnp.bool_(False)
        return Scene(walls, _room(start, 0), _room((start + 1 + apart) % half, 0), door, _room(goal, 1), no, no)

    def step(self, state: Scene, action: Array, key: Array) -> tuple[Scene, Array, Array]:
        ahead = state.agent + jnp.asarray(_MOVES)[action]
        blocked = state.walls[ahead[0], ahead[1]] | ((ahead == state.door).all() & ~state.has_key)
        agent = jnp.where(blocked, state.agent, ahead)
        has_key, is_open = state.has_key | (agent == state.key).all(), state.is_open | (agent == state.door).all()
        arrived = (agent == state.goal).all()
        return state._replace(agent=agent, has_key=has_key, is_open=is_open), 1.0 * arrived, arrived

    def observe(self, state: Scene) -> Array:
        canvas, corner = self._canvas, state.agent - _SIGHT
        near = lax.dynamic_slice(jnp.pad(state.walls, _SIGHT), state.agent, (canvas.cells, canvas.cells))
        (key_y, key_x), (door_y, door_x), (goal_y, goal_x) = (
            place - corner for place in (state.key, state.door, state.goal)
        )
        key = jnp.maximum(canvas.disc(key_x - 0.16, key_y, 0.27), canvas.box(key_x + 0.12, key_y, 0.66, 0.2))
        door = canvas.box(door_x, door_y, 0.7, 1) * (1 - canvas.disc(door_x, door_y, 0.14))
        return canvas.paint(
            (canvas.tiles(near), SLATE),
            (key * ~state.has_key, GOLD),
            (door * ~state.is_open, CORAL),
            (canvas.box(goal_x, goal_y, 0.8, 0.8, radius=0.2), TEAL),
            (canvas.disc(_SIGHT, _SIGHT, 0.42), SNOW),
            (canvas.disc(_SIGHT, _SIGHT, 0.3) * state.has_key, GOLD),
            sky=NIGHT,
        )


def _room(index: Array, half: int) -> Place:
    """Return the cell of one half's room with this number."""
    return jnp.stack([2 * (index // 2) + 1, 2 * (index % 2 + 2 * half) + 1])


def _carve(key: Array) -> Array:
    """Open every room upwards or leftwards within its half, which joins each half's rooms without loops."""
    row, column = np.indices((_ROOMS, _ROOMS))
    can_go_up, can_go_left = row > 0, column % 2 > 0
    up = can_go_up & (~can_go_left | jax.random.bernoulli(key, shape=row.shape))
    walls = jnp.ones((_SIDE, _SIDE), bool).at[1::2, 1::2].set(False)
    return walls.at[:-1:2, 1::2].set(~up).at[1::2, :-1:2].set(up | ~can_go_left)

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.envs.games.bricks import Bricks, Scene
from tests.envs.games.playing import at_random, play

WALL = np.ones((3, 8), bool)


@pytest.mark.parametrize(
    ("before", "after", "reward", "ended"),
    [
        ((5, 8, 1, 1), (6, 9, 1, 1), 0, False),  # Free flight.
        ((15, 8, 1, 1), (14, 9, -1, 1), 0, False),  # The right wall.
        ((0, 0, -1, -1), (1, 1, 1, 1), 0, False),  # The top left corner.
        ((5, 5, 1, -1), (5, 5, 1, 1), 1, False),  # A brick, from below.
        ((5, 14, 1, 1), (6, 14, -1, -1), 0, False),  # The paddle's left end sends it left.
        ((7, 14, 1, 1), (8, 14, 1, -1), 0, False),  # Its middle keeps the direction.
        ((4, 14, 1, 1), (5, 15, 1, 1), 0, True),  # A miss.
    ],
)
def test_the_balls_path(before, after, reward, ended):
    state, paid, terminal = Bricks().step(Scene(*map(jnp.int32, before), 8, WALL), 1, None)
    assert (tuple(map(int, state[:4])), paid, terminal) == (after, reward, ended)
    assert np.argwhere(~state.bricks).tolist() == [[2, 3]] * reward


def test_following_the_ball_clears_the_wall_and_random_play_does_not_come_close():
    def follow(state, key):
        aim = state.x + state.dx + jax.random.randint(key, (), -1, 2)
        return 1 + jnp.sign(aim - state.paddle_x)

    assert np.median(next(play(Bricks(), follow, Bricks.time_limit, 200))) == 24
    assert next(play(Bricks(), at_random(Bricks()), 200)).mean() < 1


def test_one_small_picture_tells_the_balls_direction():
    pictures = {Bricks(16).observe(Scene(7, 9, dx, dy, 8, WALL)).tobytes() for dx in (-1, 1) for dy in (-1, 1)}
    assert len(pictures) == 4

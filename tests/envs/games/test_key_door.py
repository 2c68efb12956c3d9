import jax
import numpy as np
import pytest
from scipy import ndimage

from oneiro.envs.games.canvas import GOLD
from oneiro.envs.games.key_door import KeyDoor, Scene
from tests.envs.games.playing import at_random, keys, play, where_is

UP, RIGHT, DOWN, LEFT = range(4)


def corridor():
    """From left to right: the key, a free cell, the agent, the door, the goal."""
    walls = np.ones((9, 9), bool)
    walls[1, 1:6] = False
    return Scene(walls, *np.array([(1, 3), (1, 1), (1, 4), (1, 5)]), np.False_, np.False_)


def test_every_maze_can_be_solved_but_only_through_the_door():
    scenes = jax.tree.map(np.array, jax.jit(jax.vmap(KeyDoor().reset))(keys(500)))
    assert len({walls.tobytes() for walls in scenes.walls}) > 150
    for walls, *places in zip(*scenes[:5], strict=True):
        agent, key, door, goal = map(tuple, places)
        assert ndimage.label(~walls)[1] == 1
        walls[door] = True
        region = ndimage.label(~walls)[0]
        assert 0 != region[agent] == region[key] != region[goal] != 0
        assert agent != key


def test_the_door_opens_only_with_the_key_and_only_the_goal_pays():
    state, history = corridor(), []
    for action in (RIGHT, UP, LEFT, LEFT, RIGHT, RIGHT, RIGHT, RIGHT):
        state, reward, terminal = KeyDoor().step(state, action, None)
        history.append((int(state.agent[1]), float(reward), bool(terminal)))
    assert history == [(column, 0, False) for column in (3, 3, 2, 1, 2, 3, 4)] + [(5, 1, True)]


def test_the_reward_is_sparse_for_random_play():
    assert 0 < next(play(KeyDoor(), at_random(KeyDoor()), KeyDoor.time_limit)).mean() < 0.1


def test_the_picture_shows_what_is_near_and_nothing_further():
    game, scene = KeyDoor(50), corridor()
    assert where_is(game.observe(scene), GOLD) == pytest.approx((24.5, 4), abs=1)
    assert where_is(game.observe(scene._replace(has_key=np.True_)), GOLD) == pytest.approx((24.5, 24.5), abs=0.5)
    far, further = (game.observe(scene._replace(goal=np.array(goal))) for goal in [(1, 7), (7, 7)])
    assert np.array_equal(far, further)

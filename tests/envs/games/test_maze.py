import jax
import numpy as np
import pytest

import oneiro
from oneiro.envs.games.maze import Maze, Walker
from tests.envs.games.playing import keys


def test_the_goal_is_84_steps_away_and_random_play_all_but_never_arrives():
    maze, squares = Maze(), np.arange(Maze.observation_space.n)
    step = jax.vmap(jax.vmap(lambda square, action: maze.step(Walker(square, 0), action, None), (None, 0)), (0, None))
    after, _, arrives = jax.device_get(step(squares, np.arange(4)))
    start, chance, chances = int(maze.reset(None).square), np.zeros(len(squares)), []
    for _ in range(Maze.time_limit):
        chance = np.where(arrives, 1, chance[np.clip(after.square, 0, squares[-1])]).mean(1)
        chances.append(chance[start])
    assert np.flatnonzero(chances)[0] + 1 == 84
    assert chances[-1] < 1e-11


def test_a_sticky_step_repeats_the_previous_move():
    maze = Maze(sticky=0.25)
    going_right = Walker(maze.reset(None).square + 1, 1)
    after = jax.jit(jax.vmap(lambda key: maze.info(maze.step(going_right, 3, key)[0])["x"]))(keys(4000))
    assert np.bincount(after) / 4000 == pytest.approx([0, 0.75, 0, 0.25], abs=0.03)


def test_a_chance_must_be_one():
    with pytest.raises(oneiro.OneiroError, match="sticky cannot be 25"):
        oneiro.make_env("compiled:Maze-v0", sticky=25)

"""The beginnings of episodes that a replay offers a world model."""

import jax
import numpy as np
import pytest

from oneiro.data.starts import COUNT, starts_of, stored_starts
from oneiro.numerics.trees import name_leaves
from tests.data.streams import Stream, assert_same, stacked


def rows_at(stream, lanes, times, context):
    times, lanes = np.add.outer(times, np.arange(context)), np.array(lanes)[:, None]
    return jax.tree.map(lambda x: x[times, lanes], stacked(stream.rows)._replace(extras={}))


@pytest.mark.parametrize("home", ["host", "device"])
def test_starts_are_the_first_rows_of_the_episodes_still_held_that_are_long_enough(home):
    # Lane 0 begins episodes at 0, 5, 7, 12 and 14, and lane 1 at 0, 2, 7, 9 and 14. Rows from 6 on are whole.
    stream = Stream(home, depth=11, frames=3, lengths=(5, 2)).add(3, times=5)
    starts = starts_of(stream.ring, 3)
    assert_same(starts.rows, rows_at(stream, [0, 1], [7, 9], 3))
    assert starts.longest == 4


def test_a_replay_with_too_few_rows_has_no_starts():
    assert starts_of(Stream().ring, 1) is None
    assert starts_of(Stream().add(2).ring, 3) is None


def test_the_oldest_rows_stand_in_where_no_episode_begins():
    stream = Stream(lengths=(100,)).add(20)
    starts, expected = starts_of(stream.ring, 2), rows_at(stream, [0, 1], [12, 12], 2)
    expected.first[:, 0] = True
    assert_same(starts.rows, expected)
    assert starts.longest == 19
    assert not stream.ring.tables["rows"].first.any()


def test_of_many_starts_the_latest_are_kept():
    stream = Stream(depth=600, lanes=1, lengths=(2,)).add(600)
    assert_same(starts_of(stream.ring, 1).rows, rows_at(stream, [0] * COUNT, range(600 - 2 * COUNT, 600, 2), 1))


def test_starts_survive_being_stored():
    ring = Stream(frames=2).add(8).ring
    starts = starts_of(ring, 2)
    assert_same(stored_starts(name_leaves(starts), ring.spec), starts)

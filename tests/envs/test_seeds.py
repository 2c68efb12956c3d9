import itertools

import jax
import numpy as np
import pytest

from oneiro.envs.keys import DYNAMICS, POLICY, RESET, episode_key
from oneiro.envs.seeds import BLOCK, EVIDENCE, SELECTION, TRAINING, next_seeds, training_seeds


def episodes(seeds, count):
    return np.array(list(itertools.accumulate(range(count - 1), lambda seeds, _: next_seeds(seeds), initial=seeds)))


def test_the_blocks_do_not_overlap_and_fit_in_int32():
    assert np.diff(sorted([EVIDENCE, SELECTION, TRAINING, 2**31])).min() >= BLOCK


@pytest.mark.parametrize("block", [EVIDENCE, SELECTION, TRAINING])
def test_seeds_wrap_inside_their_block_without_repeating(block):
    seeds = episodes(np.arange(7, dtype=np.int32) + (block + BLOCK - 20), 50)
    assert (seeds.min(), seeds.max(), seeds.dtype) == (block, block + BLOCK - 1, np.int32)
    assert len(np.unique(seeds)) == seeds.size


def test_no_two_lanes_or_runs_share_a_training_episode():
    seeds = np.array([episodes(training_seeds(run, 16), 1000) for run in (0, 1, 2, 3, 4, 2**70)])
    assert len(np.unique(seeds)) == seeds.size
    assert (seeds // BLOCK == TRAINING // BLOCK).all()
    np.testing.assert_array_equal(training_seeds(0, 16), seeds[0, 0])


def test_neighbouring_seeds_steps_and_streams_draw_unrelated_numbers():
    def draw(seed, step):
        return [jax.random.uniform(episode_key(stream, seed, step)) for stream in (RESET, DYNAMICS, POLICY)]

    x = np.array(jax.jit(jax.vmap(draw))(*np.indices((100, 100)).reshape(2, -1))).reshape(3, 100, 100)
    columns = [*x[:, :-1, :-1], x[1, 1:, :-1], x[1, :-1, 1:]]
    np.testing.assert_allclose(np.corrcoef([column.ravel() for column in columns]), np.eye(5), atol=0.04)

"""Compiled environments, and that collecting from them equals collecting from host ones."""

from functools import partial

import numpy as np
import pytest

import oneiro
from oneiro.envs.gymnasium_view import GymnasiumView
from tests.envs.compiled_toys import Clock, Walker, collect, started
from tests.envs.driving import SEEDS, assert_same, opened


def collected(factory, **settings):
    with opened(factory, **settings) as env:
        return collect(started(env, SEEDS))


@pytest.mark.parametrize(
    "settings",
    [{}, {"action_repeat": 2, "time_limit": 5, "frame_stack": 3, "resize": (8, 8), "grey": True, "action_mask": False}],
)
def test_compiled_and_host_collection_give_the_same_arrays(settings):
    with opened(Walker, **settings) as env, opened(lambda: GymnasiumView(Walker()), **settings) as view:
        compiled, host = started(env, SEEDS), started(view, SEEDS)
        for _ in range(2):
            (rows, tally), (host_rows, host_tally) = collect(compiled), collect(host)
            # A host environment sums its score in float64, as Gymnasium's own statistics do.
            host_rows.extras["score"] = host_rows.extras["score"].astype(np.float32)
            assert_same(rows, host_rows)
            assert tally == host_tally
            assert rows.terminal.any()
            assert (rows.last & ~rows.terminal).any()


def test_a_compiled_lane_keeps_its_final_observation_and_resets_alone_to_a_fresh_start():
    with opened(None, id="compiled:CartPole-v1") as env:
        collector = started(env, SEEDS)
        pieces = [collect(collector)[0] for _ in range(5)]
    starts = np.concatenate([rows.obs["obs"][1:][rows.first[1:]] for rows in pieces])
    assert len(np.unique(starts, axis=0)) == len(starts) > 6
    assert abs(starts).max() <= 0.05
    for rows in pieces:
        obs, moved = rows.obs["obs"], ~rows.first[1:]
        np.testing.assert_array_equal(rows.terminal, abs(obs[..., 2]) > np.radians(12))
        np.testing.assert_array_equal(rows.first[1:], rows.last[:-1])
        np.testing.assert_allclose(obs[1:, :, 0][moved], (obs[:-1, :, 0] + 0.02 * obs[:-1, :, 1])[moved], atol=1e-6)


def test_the_move_between_episodes_is_no_step_and_pays_nothing():
    rows, tally = collected(Clock)
    assert rows.reward[:8, 0].tolist() == [0, 1, 2, 3, 4, 5, 0, 1]
    assert rows.extras["score"][:8, 0].tolist() == [0, 1, 3, 6, 10, 15, 0, 1]
    assert not rows.prev_action["action"][rows.first].any()
    assert not rows.terminal.any()
    assert tally == (3 * 20, 3 * 17, 3 * 3, 3 * 3 * 15, 3 * 3 * 5, {})


def test_a_compiled_position_is_restored_exactly():
    with opened(Walker, frame_stack=2) as env:
        collector = started(env, SEEDS)
        before, _ = collect(collector)
        saved, (after, _) = collector.save(), collect(collector)
        assert collector.restore(saved)
        assert_same(collect(collector)[0], after)
    np.testing.assert_array_equal(after.obs["place"][0], before.obs["place"][-1])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("obs", "NaN or infinity in observation 'time'"),
        ("reward", "NaN or infinity as its reward"),
        ("mask", "masked every action"),
        ("range", "outside the space of observation 'hand'"),
    ],
)
def test_a_compiled_fault_stops_with_its_lane_step_and_key(fault, message):
    with pytest.raises(oneiro.TrainingError, match=f"{message}\nin lane 0, at step 3 of the episode with seed 11"):
        collected(partial(Clock, fault))


def test_an_empty_mask_on_the_last_row_is_no_fault():
    rows, _ = collected(partial(Clock, "mask"), time_limit=3)
    assert rows.extras["action_mask"].all()


def test_a_compiled_observation_of_the_wrong_shape_is_named():
    with pytest.raises(oneiro.OneiroError, match=r"'time' has shape \(2,\), but its space has \(1,\)"):
        collected(partial(Clock, "shape"))


def test_pixels_on_a_twin_point_to_its_original():
    with pytest.raises(oneiro.OneiroError, match="the id without `compiled:`"):
        collected(None, id="compiled:CartPole-v1", pixels=True)

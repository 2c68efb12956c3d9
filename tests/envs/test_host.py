"""Episode boundaries, wrappers and restoring, whatever steps the lanes."""

import itertools

import numpy as np
import pytest

from oneiro.envs import host
from tests.envs.driving import IN_PROCESS, MODES, SEEDS, assert_same, choose, drive, opened, rollout
from tests.envs.toys import Counter, Endless, Listing, Strict, Untidy


def counter_rows(seed):
    """Yield the rows of one of three lanes of `Counter`, by arithmetic."""
    for episode in itertools.count(seed, len(SEEDS)):
        length, action, total = 2 + episode % 4, 0, 0
        for t in range(length + 1):
            last = t == length
            yield [episode, t, total, action, t, t == 0, last, last and episode % 3 != 0, episode, t, t * (t + 1) / 2]
            action = (episode // 2 + t) % 2
            total += action


@pytest.mark.parametrize("how", [*IN_PROCESS, "workers", *(f"async {mode}" for mode in MODES)])
def test_every_backend_gives_the_rows_that_arithmetic_does(how):
    rows = rollout(Counter, how, 30)
    extras = (rows.extras[name] for name in ("seed", "elapsed", "score"))
    found = np.dstack([rows.obs["obs"], rows.prev_action["action"], *rows[2:6], *extras])
    for lane, seed in enumerate(SEEDS):
        np.testing.assert_array_equal(found[:, lane], list(itertools.islice(counter_rows(seed), 31)))
    assert_same(rows, rollout(Counter, length=30))


@pytest.mark.parametrize("how", IN_PROCESS)
@pytest.mark.parametrize("once", [False, True])
def test_no_backend_makes_a_move_that_the_mask_forbids(how, once):
    with opened(Strict, how) as env:
        env.reset(SEEDS, once=once)
        rows = drive(env, 20)
    legal = np.eye(3, dtype=bool)[(rows.extras["seed"] + rows.extras["elapsed"]) % 3]
    np.testing.assert_array_equal(rows.extras["action_mask"], legal | rows.last[..., None])


def test_masks_can_be_ignored():
    assert "action_mask" not in rollout(Strict, length=0, action_mask=False).extras


@pytest.mark.parametrize("how", IN_PROCESS)
def test_a_lane_that_plays_once_keeps_its_result(how):
    with opened(Counter, how) as env:
        for _ in range(2):
            env.reset(SEEDS, once=True)
            drive(env, 12)
            assert env.current.extras["elapsed"].tolist() == [5, 2, 3]
            assert env.current.extras["score"].tolist() == [15, 3, 6]
            assert env.current.last.all()
            assert env.current.terminal.tolist() == [True, False, True]


@pytest.mark.parametrize("untidy", [Untidy, Listing])
@pytest.mark.parametrize("settings", [{}, {"frame_stack": 2, "action_repeat": 2}])
def test_reused_arrays_float64_and_python_numbers_change_nothing(untidy, settings):
    assert_same(rollout(untidy, **settings), rollout(Counter, **settings))


def test_a_time_limit_is_not_terminal_and_the_next_score_starts_from_zero():
    rows = rollout(Endless, length=7, time_limit=3)
    assert rows.extras["score"][:, 0].tolist() == [0, 1, 3, 6] * 2
    assert rows.last[:, 0].tolist() == [False, False, False, True] * 2
    assert not rows.terminal.any()


def test_an_ending_on_the_step_of_the_time_limit_is_terminal():
    assert rollout(Counter, length=3, time_limit=3).terminal[3].tolist() == [False, False, True]


@pytest.mark.parametrize("limit", [5, 230])
def test_a_time_limit_replaces_the_one_that_an_id_has(limit):
    rows = rollout(None, length=limit, id="MountainCar-v0", time_limit=limit)
    assert rows.last.argmax(0).tolist() == [limit] * 3


def test_repeated_actions_sum_their_rewards_and_stop_at_the_limit():
    rows = rollout(Endless, length=4, action_repeat=2, time_limit=5)
    assert rows.reward[:, 0].tolist() == [0, 1 + 2, 3 + 4, 5, 0]
    assert rows.extras["elapsed"][:, 0].tolist() == [0, 1, 2, 3, 0]


def test_a_frame_stack_runs_oldest_to_newest_and_holds_one_episode():
    steps = rollout(Counter, length=5, frame_stack=3).obs["obs"][:, 2, :, 1]
    assert steps.tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("how", IN_PROCESS)
@pytest.mark.parametrize("toy", [Counter, Strict])
def test_restoring_at_any_row_continues_exactly(toy, how):
    for length in range(12):
        with opened(toy, how, frame_stack=2) as env, opened(toy, how, frame_stack=2) as other:
            env.reset(SEEDS)
            drive(env, length)
            assert other.restore(env.save())
            assert_same(other.save(), env.save())
            assert_same(drive(other, 8), drive(env, 8))


def test_a_position_saved_in_process_is_restored_in_workers():
    with opened(None, id="CartPole-v1") as env, opened(None, "workers", id="CartPole-v1") as other:
        env.reset(SEEDS)
        drive(env, 70)
        assert other.restore(env.save())
        assert_same(drive(other, 70), drive(env, 70))


@pytest.mark.parametrize(
    "changed",
    [
        type("OtherObservations", (Strict,), {"observe": lambda self: Strict.observe(self) + 1}),
        type("EndsSooner", (Strict,), {"length": lambda self: 1}),
        type("OtherMoves", (Strict,), {"legal": lambda self: (Strict.legal(self) + 1) % 3}),
    ],
)
def test_an_environment_that_goes_another_way_gets_new_episodes(changed):
    with opened(Strict) as env, opened(changed) as other:
        env.reset(SEEDS)
        drive(env, 2)
        assert not other.restore(env.save())
        assert other.current.first.all()
        assert other.current.extras["seed"].tolist() == [14, 15, 16]
        assert other.step(choose(other.current)).reward.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("length", "restored"), [(5, True), (6, False)])
def test_only_an_episode_within_the_replay_limit_is_restored(monkeypatch, length, restored):
    monkeypatch.setattr(host, "LONGEST_REPLAY", 5)
    with opened(Endless) as env:
        env.reset(SEEDS)
        drive(env, length)
        assert env.restore(env.save()) == restored


def test_actions_of_finished_episodes_are_not_kept():
    with opened(Counter) as env:
        env.reset(SEEDS)
        drive(env, 200)
        assert len(env.save()["actions/action"]) <= 5

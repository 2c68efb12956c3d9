"""The ring, in NumPy and compiled, against plain lists."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.streams import Stream, assert_same, label, places


@pytest.fixture(params=["host", "device"])
def home(request):
    return request.param


def assert_uniform(drawn, expected):
    counts = Counter(drawn)
    assert set(counts) == expected
    mean = len(drawn) / len(expected)
    assert max(abs(count - mean) for count in counts.values()) < 4 * mean**0.5


def many(stream, **options):
    return [place for seed in range(10) for place in places(stream.sample(seed, **options))]


def fresh_carry(windows, offset=0):
    batch, window = windows.rows.first.shape
    return -1 - offset - np.arange(batch * (window - 1), dtype=np.float32).reshape(batch, window - 1)


def test_no_window_joins_the_newest_row_to_the_oldest(home):
    stream = Stream(home)
    for _ in range(9):
        stream.check(stream.add(3).sample())


def test_the_newest_row_and_an_episodes_last_row_can_be_sampled(home):
    stream = Stream(home).add(3, times=4)
    rows = stream.sample().rows
    assert set(stream.rows[-1].reward) <= set(rows.reward[:, -1])
    assert {reward for row in stream.rows[-6:] for reward in row.reward[row.last]} == set(
        rows.reward[:, -1][rows.last[:, -1]]
    )
    assert rows.terminal.any()


@pytest.mark.parametrize("times", [2, 7], ids=["filling", "wrapped"])
def test_every_window_is_equally_likely(home, times):
    stream = Stream(home).add(3, times)
    assert_uniform(many(stream), stream.starts())


def test_more_rows_at_once_than_fit_leave_the_latest(home):
    stream = Stream(home).add(3).add(19)
    stream.check(windows := stream.sample())
    assert set(places(windows)) == stream.starts()


def test_an_abandoned_episode_ends_on_a_last_row_that_is_not_terminal(home):
    rows = Stream(home, lengths=(-3,)).add(3, times=3).sample().rows
    ends = rows.extras["elapsed"] == 2
    # The newest row's episode may yet go on.
    assert_same(rows.last, ends & (rows.extras["seed"] < 2))
    assert not rows.terminal.any()


def test_the_oldest_row_being_first_does_not_end_the_newest_rows_episode(home):
    stream = Stream(home, lengths=(20,)).add(8)
    assert not stream.sample().rows.last.any()


def test_windows_within_episodes_are_uniform_over_those_that_fit(home):
    stream = Stream(home, within=True, depth=16).add(3, times=7)
    stream.check(windows := stream.sample())
    assert not windows.rows.extras["padding"].any()
    inside = {(lane, time) for lane, time in stream.starts() if stream.rows[time + 2].extras["elapsed"][lane] >= 2}
    assert_uniform(many(stream), inside)


@pytest.mark.parametrize("lengths", [(2,), (2, 6)], ids=["alone", "among long ones"])
def test_an_episode_shorter_than_a_window_is_sampled_whole_and_padded(home, lengths):
    stream = Stream(home, within=True, depth=16, lengths=lengths).add(3, times=7)
    stream.check(windows := stream.sample())
    padding = windows.rows.extras["padding"]
    short = padding.any(1)
    assert short.any()
    assert (windows.rows.first[short, 0] & windows.rows.last[short, 1]).all()
    assert (padding[short] == [False, False, True]).all()


def test_rows_that_are_yet_to_come_are_padding(home):
    windows = Stream(home, within=True, depth=16).add(2).sample()
    assert (windows.rows.extras["padding"] == [False, False, True]).all()


def test_the_queue_gives_each_window_once_oldest_first_and_without_overlap(home):
    stream = Stream(home, depth=16).add(3, times=3)
    queued = [place for seed in range(2) for place in places(stream.sample(seed, 3, newest_first=True))]
    assert queued == [(0, 0), (1, 0), (0, 3), (1, 3), (0, 6), (1, 6)]
    assert places(stream.sample(2, 3, newest_first=True)) == places(stream.sample(2, 3))


def test_a_window_joins_the_queue_only_once_it_is_whole():
    stream = Stream().add(5)
    stream.sample(newest_first=True)
    assert places(stream.sample(1, newest_first=True)) == places(stream.sample(1))
    assert places(stream.add(1).sample(1, newest_first=True))[:2] == [(0, 3), (1, 3)]


def test_the_queue_skips_overwritten_windows_and_the_rest_of_the_batch_is_uniform(home):
    stream = Stream(home).add(3, times=5)
    uniform = places(stream.sample())
    stream.check(windows := stream.sample(newest_first=True))
    assert places(windows) == [(0, 9), (1, 9), (0, 12), (1, 12), *uniform[4:]]


def test_a_refresh_spares_row_0_and_the_last_of_overlapping_windows_wins(home):
    stream = Stream(home).add(3, times=4)
    windows = stream.sample(batch=3)._replace(lane=np.int32([1, 1, 0]), start=np.int32([7, 6, 6]))
    stream.refresh(windows, np.float32([[-1, -2], [-3, -4], [-5, -6]]))
    stream.check(found := stream.sample())
    carries = dict(zip(places(found), found.carry, strict=True))
    assert [carries[1, time] for time in range(6, 10)] == [label(1, 6), -3, -4, -2]
    assert [carries[0, time] for time in range(6, 10)] == [label(0, 6), -5, -6, label(0, 9)]


def test_a_late_refresh_leaves_alone_the_rows_that_took_its_windows_place(home):
    stream = Stream(home).add(3, times=3)
    windows = stream.sample()
    stream.add(3, times=2).refresh(windows, fresh_carry(windows))
    stream.check(stream.sample())


def test_each_frame_is_stored_once_and_as_bytes():
    stored = Stream(frames=4).ring.tables["rows"].obs
    assert (stored["picture"].shape, stored["picture"].dtype) == ((16, 16, 16, 3), np.uint8)
    assert (stored["place"].shape, stored["side"].shape) == ((16, 2), (16,))


def test_stacks_are_rebuilt_at_the_start_of_episodes_and_at_the_oldest_rows(home):
    stream = Stream(home, frames=3, lengths=(7, 2, -4))
    for _ in range(8):
        stream.check(windows := stream.add(3).sample())
        assert set(places(windows)) == stream.starts()


@pytest.mark.parametrize("within", [False, True])
def test_memory_disk_and_device_give_the_same_windows(within, tmp_path):
    shape = {"within": within, "depth": 16 if within else 8}
    streams = [Stream(**shape), Stream(**shape, budget=1, folder=tmp_path), Stream("device", **shape)]
    for seed in range(7):
        drawn = [stream.add(3).sample(seed, newest_first=not within) for stream in streams]
        for stream, windows in zip(streams, drawn, strict=True):
            assert_same(windows, drawn[0])
            stream.refresh(windows, fresh_carry(windows, seed))


def test_changes_are_the_slots_written_since_they_were_last_taken(home):
    stream = Stream(home).add(3)
    assert [stream.ring.take_changes(table).tolist() for table in ("rows", "carry")] == [list(range(6))] * 2
    windows = stream.sample(batch=3)._replace(lane=np.int32([1, 1, 1]))
    stream.refresh(windows, fresh_carry(windows))
    assert [stream.ring.take_changes(table).tolist() for table in ("rows", "carry")] == [[], [3, 5]]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    lanes=st.integers(1, 3),
    window=st.integers(1, 4),
    frames=st.integers(1, 3),
    spare=st.integers(0, 6),
    within=st.booleans(),
    lengths=st.lists(st.sampled_from([2, 3, 5, 9, -1, -4]), min_size=1, max_size=3),
    additions=st.lists(st.integers(1, 9), min_size=2, max_size=6),
)
def test_any_ring_agrees_with_a_list_and_a_queue(lanes, window, frames, spare, within, lengths, additions):
    depth = window + frames - 1 + spare
    stream = Stream(depth=depth, window=window, lanes=lanes, frames=frames, lengths=lengths, within=within)
    served = set()
    for seed, length in enumerate(additions):
        if len(stream.add(length).rows) < window:
            continue
        times = range(0, len(stream.rows), window)
        waiting = [(lane, time) for time, lane in itertools.product(times, range(lanes))]
        waiting = [place for place in waiting if place in stream.starts() - served][:4]
        stream.check(windows := stream.sample(seed, 4, newest_first=True))
        assert places(windows)[: len(waiting)] == waiting
        served.update(waiting)
        stream.refresh(windows, fresh_carry(windows, 100 * seed))

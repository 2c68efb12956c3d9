"""Transitions from a replay: n-step sums, priorities and hindsight."""

from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest

from oneiro.core.replay import ReplayPlan
from oneiro.core.spec import Field, Spec
from oneiro.core.step import Step
from oneiro.data.allocation import columns, host_ring, on_device
from tests.data.streams import Stream, assert_same, stacked

KEY = np.uint32([1, 2])
HOMES = ["host", "device"]


def drawn(stream, batch=600):
    """Return transitions, each with the (lane, time) that its observation belongs to."""
    found, history = stream.call("transitions", KEY, batch=batch, discount=0.5), stacked(stream.rows)
    where = {x.tobytes(): (lane, time) for time, row in enumerate(history.obs["place"]) for lane, x in enumerate(row)}
    return found, [where[x.tobytes()] for x in found.obs["place"]]


def starts_of_transitions(stream):
    return {(lane, time) for lane, time in stream.starts() if not stream.rows[time + 1].first[lane]}


@pytest.mark.parametrize(("home", "steps", "frames"), [("host", 1, 1), ("host", 3, 3), ("device", 3, 2)])
def test_a_transition_sums_rewards_up_to_the_end_of_its_window_or_its_episode(home, steps, frames):
    stream = Stream(home, depth=24, window=steps + 1, frames=frames, lengths=(6, 2, -4, 3)).add(5, times=7)
    found, places = drawn(stream)
    assert set(places) == stream.starts()
    for index, (lane, time) in enumerate(places[:150]):
        one, rows = jax.tree.map(lambda x, i=index: x[i], found), stream.rows
        assert one.counts == (not rows[time + 1].first[lane])
        if not one.counts:
            continue
        end, total = time, 0
        while end < time + steps and not rows[end + 1].first[lane]:
            total, end = total + 0.5 ** (end - time) * rows[end + 1].reward[lane], end + 1
        assert one.reward == pytest.approx(total)
        assert one.continuation == (0 if rows[end].terminal[lane] else 0.5 ** (end - time))
        expected = (rows[time].obs, rows[end].obs, rows[time + 1].prev_action)
        expected += tuple(rows[t].extras["action_mask"] for t in (time, end))
        assert_same(
            (one.obs, one.next_obs, one.action, one.mask, one.next_mask), jax.tree.map(lambda x, i=lane: x[i], expected)
        )


@pytest.mark.parametrize(("home", "length"), [("host", 1), ("host", 5), ("host", 30), ("device", 5)])
def test_priorities_cover_every_transition_and_nothing_else_as_the_ring_wraps(home, length):
    stream = Stream(home, depth=12, frames=3, lengths=(5, 2, 4), prioritised=True).add(length, times=-(-4 // length))
    for _ in range(max(2, 25 // length)):
        assert set(drawn(stream)[1]) == starts_of_transitions(stream)
        stream.add(length)


@pytest.mark.parametrize("home", HOMES)
def test_transitions_are_drawn_by_priority_and_new_ones_get_the_highest(home):
    stream = Stream(home, depth=20, window=2, lanes=1, lengths=(99,), prioritised=True).add(4)
    stream.call("prioritise", np.int32([0, 1, 1, 2]), np.float32([0.1, 0.5, 0.2, 0.3]))
    found, places = drawn(stream.add(4), batch=20_000)
    priorities = np.float32([0.1, 0.5, 0.3, 0.5, 0.5, 0.5, 0.5])
    assert_same(found.priority, priorities[[time for _, time in places]])
    assert np.bincount(found.slot) / 20_000 == pytest.approx(priorities / priorities.sum(), abs=0.01)


class Arriving:
    """Being at the goal pays 1 and ends the episode."""

    def reward(self, achieved, desired):
        return self.ends(achieved, desired).astype(np.float32)

    def ends(self, achieved, desired):
        return achieved == desired


def walked(home, steps, share, drift=0):
    """Row t is at place t. Episodes begin at 0, 10, 15 and 18. The second arrives at its goal, and the third falls."""
    time = np.arange(21, dtype=np.float32)[:, None]
    begun = np.array([0] * 10 + [10] * 5 + [15] * 3 + [18] * 3)[:, None]
    obs = {"achieved_goal": time, "desired_goal": np.where(begun == 10, 14, -1).astype(np.float32) - drift * time}
    flags = (time == begun, np.isin(time, (9, 14, 17)), np.isin(time, (14, 17)))
    rows = Step(obs, {}, (time == 14).astype(np.float32), *flags, {"elapsed": (time - begun).astype(np.int32)})
    plan = ReplayPlan(16, steps + 1, hindsight=share)
    spec = Spec(tuple(Field(key, "continuous", ()) for key in obs), ())
    ring = replace(
        host_ring(plan, spec, 1, columns(plan, spec, jax.tree.map(lambda x: x[0], rows), None)), goals=Arriving()
    )
    ring.add(rows, None)
    if home == "host":
        return ring.transitions(KEY, 20_000, 0.5)
    return jax.tree.map(np.asarray, jax.jit(lambda ring: ring.transitions(KEY, 20_000, 0.5))(on_device(ring)))


@pytest.mark.parametrize("home", HOMES)
def test_hindsight_aims_at_every_later_place_of_the_episode_alike(home):
    found = walked(home, 1, 0.8)
    place, goal = (found.obs[key][found.counts] for key in ("achieved_goal", "desired_goal"))
    assert_same(found.next_obs["desired_goal"][found.counts], goal)
    ends = {5: 9, 6: 9, 7: 9, 8: 9, 10: 14, 11: 14, 12: 14, 13: 14, 15: 17, 16: 17, 18: 20, 19: 20}
    assert set(place) == set(ends)
    for start, end in ends.items():
        expected = Counter(dict.fromkeys(range(start + 1, end + 1), 0.8 / (end - start)))
        expected[14 if end == 14 else -1] += 0.2
        counted = Counter(goal[place == start].tolist())
        assert {key: count / counted.total() for key, count in counted.items()} == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("home", "steps"), [("host", 1), ("host", 3), ("device", 3)])
def test_rewards_and_ends_are_those_of_the_new_goal(home, steps):
    found = walked(home, steps, 0.8)
    columns = (found.obs["achieved_goal"], found.obs["desired_goal"], found.reward, found.continuation)
    for start, goal, reward, continuation in np.unique(np.stack(columns, 1)[found.counts], axis=0):
        end = min(start + steps, *(x for x in (goal, 9, 14, 17, 20) if x > start))
        assert reward == (0.5 ** (end - start - 1) if end == goal else 0)
        assert continuation == (0 if end in (goal, 17) else 0.5 ** (end - start))


def test_an_arrival_at_the_old_goal_is_no_end_under_a_new_one(monkeypatch):
    monkeypatch.setattr(Arriving, "ends", lambda self, achieved, desired: (achieved == 14) & (desired == 14))
    monkeypatch.setattr("oneiro.data.replay.Ring._steps_left", lambda self, lane, start: 0 * start + 2)
    found = walked("host", 1, 1.0)
    arrives = found.next_obs["achieved_goal"] == 14
    assert set(zip(found.obs["desired_goal"][arrives], found.continuation[arrives], strict=True)) == {
        (14, 0),
        (15, 0.5),
    }


def test_a_transition_that_is_not_relabelled_keeps_a_goal_that_moves():
    found = walked("host", 1, 0.5, drift=100)
    for obs in (found.obs, found.next_obs):
        own = (obs["desired_goal"] < 0) & found.counts
        assert set(obs["desired_goal"][own] + 100 * obs["achieved_goal"][own]) == {-1, 14}

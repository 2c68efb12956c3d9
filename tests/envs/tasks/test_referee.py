"""The rules, on signals that are written out."""

import math

import pytest

from oneiro.envs.tasks.referee import NUMBERS, Referee
from oneiro.envs.tasks.settings import OUTCOMES
from tests.envs.tasks.toys import task

X = {"x": {"info": "x"}}
VALUES = [0, 1, 1, 1, 3, 2, 2]


def rulings(values=VALUES, reward=0.0, terminated=False, truncated=False, **parts):
    """The environment's own flags come with the last value."""
    referee = Referee(task(signals=X, **parts), NUMBERS)
    standing, found = referee.begin({"x": values[0]}, 0.0), []
    for step, value in enumerate(values[1:], 2):
        is_final = step == len(values)
        found.append(referee.judge(standing, {"x": value}, reward, terminated and is_final, truncated and is_final))
        standing = found[-1].standing
    return found


@pytest.mark.parametrize(
    ("event", "steps"),
    [
        ({"rose": "x"}, [1, 4]),
        ({"fell": "x"}, [5]),
        ({"changed": "x"}, [1, 4, 5]),
        ({"unchanged": "x"}, [2, 3, 6]),
        ({"unchanged": "x", "held": 2}, [3]),
        ({"signal": "x", "equals": 1}, [1, 2, 3]),
        ({"signal": "x", "equals": 1, "held": 2}, [2, 3]),
        ({"changed": "x", "equals": 2}, [5]),
        ({"signal": "x", "above": 1}, [4, 5, 6]),
        ({"signal": "x", "above": 1, "below": 3}, [5, 6]),
        ({"changed": "x", "during": "late"}, [5]),
    ],
)
def test_an_event_happens_where_its_conditions_hold(event, steps):
    events = {"it": event, "late": {"signal": "steps", "above": 4}}
    found = rulings(events=events, rewards={"once": {"when": "it"}})
    assert [step for step, ruling in enumerate(found, 1) if ruling.reward] == steps
    assert found[-1].standing.events["it"] == len(steps)


def test_a_signal_that_reset_did_not_give_has_not_changed_at_the_first_step():
    events = {kind: {kind: "x"} for kind in ("rose", "fell", "changed", "unchanged")}
    (first,) = rulings([math.nan, 5], events=events, rewards={"gain": {"change": "x"}})
    assert (set(first.standing.events.values()), first.reward) == ({0}, 0)


@pytest.mark.parametrize(
    ("source", "paid"),
    [
        ({}, [1, 1, 1, 1, 1, 1]),
        ({"value": "x", "scale": -2}, [-2, -2, -2, -6, -4, -4]),
        ({"change": "x"}, [1, 0, 0, 2, -1, 0]),
        ({"change": "x", "scale": 2, "clip": 3}, [2, 0, 0, 3, -2, 0]),
        ({"change": "x", "clip": [0, 1]}, [1, 0, 0, 1, 0, 0]),
        ({"when": "up", "change": "x"}, [1, 0, 0, 2, 0, 0]),
        ({"when": "success", "scale": 7}, [7, 0, 0, 0, 0, 0]),
    ],
)
def test_a_source_is_scaled_and_then_clipped(source, paid):
    found = rulings(events={"up": {"rose": "x"}}, success={"when": "up", "ends": False}, rewards={"it": source})
    assert [ruling.reward for ruling in found] == paid
    assert found[-1].standing.returns == {"env": 0, "it": sum(paid)}


def test_shaping_leaves_the_score_alone():
    last = rulings(reward=7.0, rewards={"env": {"clip": 1}, "bonus": {"scale": 100}})[-1]
    extras = Referee(task(signals=X), NUMBERS).extras(last.standing)
    assert (last.reward, extras["score"], extras["reward/env"], extras["reward/bonus"]) == (101, 42, 6, 600)


def test_a_clip_does_not_hide_an_infinite_reward():
    assert not math.isfinite(rulings(reward=math.inf, rewards={"env": {"clip": 1}})[0].reward)


@pytest.mark.parametrize(
    ("parts", "outcome", "last", "terminal"),
    [
        ({}, "none", False, False),
        ({"terminated": True}, "none", True, True),
        ({"truncated": True}, "timeout", True, False),
        ({"truncated": True, "timeout": {"bootstrap": False}}, "timeout", True, True),
        ({"success": "up"}, "success", True, True),
        ({"success": {"when": "up", "bootstrap": True}}, "success", True, False),
        ({"success": {"when": "up", "ends": False}}, "success", False, False),
        ({"success": {"when": "up", "ends": False}, "truncated": True}, "success", True, False),
        ({"failure": "up"}, "failure", True, True),
        ({"failure": {"when": "up", "bootstrap": True}, "terminated": True}, "failure", True, False),
        ({"success": "up", "failure": ["down", "up"]}, "failure", True, True),
        ({"timeout": "up"}, "timeout", True, False),
        ({"timeout": "up", "terminated": True}, "none", True, True),
    ],
)
def test_an_outcome_decides_how_an_episode_ends(parts, outcome, last, terminal):
    (ruling,) = rulings([0, 1], events={"up": {"rose": "x"}, "down": {"fell": "x"}}, **parts)
    assert (OUTCOMES[int(ruling.standing.outcome)], ruling.last, ruling.terminal) == (outcome, last, terminal)


@pytest.mark.parametrize(
    ("first", "then", "final"), [("success", "timeout", 1), ("success", "failure", 2), ("failure", "success", 2)]
)
def test_only_a_graver_outcome_replaces_one_that_was_noted(first, then, final):
    events = {"up": {"rose": "x"}, "down": {"fell": "x"}}
    found = rulings([0, 1, 0], events=events, **{first: {"when": "up", "ends": False}, then: "down"})
    assert (found[-1].standing.outcome, found[-1].last) == (final, True)

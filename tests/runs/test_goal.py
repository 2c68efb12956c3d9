from pathlib import Path

import pytest

from oneiro import OneiroError
from oneiro.runs.goal import load_goal


def read(text):
    Path("mine.yaml").write_text(text)
    return load_goal("mine.yaml")


def test_a_goal_extends_another_under_its_own_name():
    goal = read("extends: cartpole\nepisodes: 7\nat_least.min_return: 100")
    assert (goal.name, goal.env.id, goal.episodes) == ("mine", "CartPole-v1", 7)
    assert goal.at_least == {"mean_return": 475, "min_return": 100}


@pytest.mark.parametrize(("score", "length", "met"), [(5, 9, True), (4.99, 9, False), (5, 9.01, False)])
def test_every_condition_must_hold_and_limits_are_inclusive(score, length, met):
    goal = read("at_least: {mean_return: 5}\nat_most: {mean_length: 9}")
    assert goal.met_by({"mean_return": score, "mean_length": length}) is met


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env: Taxi-v4\nepisode: 3", r"goal.episode \(mine.yaml, line 2\)\ndid you mean goal.episodes"),
        ("at_least:\n  mean_reward: 3", r"goal.at_least.mean_reward .*\(mine.yaml, line 2\)\n.*mean_return"),
        ("at_least: 475", r"goal.at_least cannot be 475 \(mine.yaml, line 1\)"),
        ("at_least: {mean_return: .nan}", "finite"),
        ("actions: random", "'greedy' or 'sampled'"),
        ("first_seed: 536870912", "goal.first_seed cannot be"),
        ("extends: mine.yaml", "extends itself"),
    ],
)
def test_a_bad_goal_is_explained(text, message):
    with pytest.raises(OneiroError, match=message):
        read(text)

"""Batches that mix successful, ordinary and unlabelled episodes."""

from dataclasses import replace

import numpy as np
import pytest

from oneiro import Episode, OneiroError
from oneiro.core.interfaces import WindowPlan
from oneiro.data.settings import DataSettings
from oneiro.envs.settings import EnvSettings
from oneiro.runs.data_intake import take_in
from tests.data.toys import counting, write


def taken_in(**more):
    return take_in(DataSettings(path="data", **more), EnvSettings(), None).recordings


@pytest.fixture(autouse=True)
def _recordings():
    write("data", [replace(counting(number, 3), instruction=f"task {number}") for number in (1, 2, 3, 4)])
    write("video", [Episode(counting(number, 5).observations) for number in (8, 9)])


def test_a_batch_has_successful_windows_first_and_unlabelled_ones_last():
    plan = WindowPlan(150, 3, unlabelled=50, successful=50)
    rows = taken_in(unlabelled="video").sampler(plan)(np.random.default_rng(0))
    numbers = (rows.obs["obs"][:, 0, 0] // 100).reshape(3, 50)
    assert [set(part) for part in numbers.tolist()] == [{3, 4}, {1, 2, 3, 4}, {8, 9}]
    assert rows.extras["labelled"].all(1).tolist() == [True] * 100 + [False] * 50
    assert rows.reward[:100, 1:].all() and rows.extras["instruction"][:100].any(-1).all()
    assert not (
        rows.reward[100:].any() or rows.prev_action["action"][100:].any() or rows.extras["instruction"][100:].any()
    )


def test_only_labelled_episodes_are_held_out_or_fill_a_batch_without_video():
    plan, (kept, held) = WindowPlan(20, 3, unlabelled=10), taken_in(unlabelled="video").split(0.25)
    assert len(kept.unlabelled.episodes) == 2
    for recordings in (held, taken_in()):
        rows = recordings.sampler(plan)(np.random.default_rng(0))
        assert len(rows.first) == 20 and rows.obs["obs"].max() < 500 and "labelled" not in rows.extras


def test_other_video_makes_other_recordings_for_a_resume():
    write("other", [Episode(counting(7, 5).observations)])
    assert len({taken_in(unlabelled=path).digest for path in (None, "video", "other")}) == 3


def test_video_of_something_else_is_refused_by_name():
    write("wide", [Episode({"obs": np.zeros((4, 2), np.float32)})])
    with pytest.raises(OneiroError, match=r"(?s)wide.*shape \(2,\)|shape \(2,\).*wide"):
        taken_in(unlabelled="wide")

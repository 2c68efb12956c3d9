"""How recordings are fitted to spaces."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from oneiro import Episode, OneiroError, OneiroWarning
from oneiro.data.settings import DataSettings
from oneiro.data.video import write_frames
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings
from oneiro.runs.data_intake import take_in
from tests.data.toys import write

STATE = np.zeros((4, 2), np.float32)


def intake(episodes, spaces=None, about=None, env=EnvSettings(), **data):  # noqa: B008
    write("data", episodes, **about or {})
    return take_in(DataSettings(path="data", **data), env, spaces and Codec(*spaces, env))


def whole(found, episode=0):
    return found.recordings.read(np.array([episode]), np.array([0]), 4)


@pytest.mark.parametrize(
    ("actions", "space", "as_seen"),
    [
        (np.array([2, 0, 1]), Discrete(3), [2, 0, 1]),
        (np.array([-1, 1, 0]), Discrete(3, start=-1), [0, 2, 1]),
        (np.eye(3, dtype=np.float32)[[2, 0, 1]], Discrete(3), [2, 0, 1]),
        (np.array([[1, 0], [0, 2], [0, 0]]), MultiDiscrete([2, 3]), [[1, 0], [0, 2], [0, 0]]),
        (np.array([[10.0], [14.0], [13.0]]), Box(10, 14, (1,)), [[-1], [1], [0.5]]),
    ],
)
def test_an_action_space_that_is_not_stated_follows_from_the_actions(actions, space, as_seen):
    found = intake([Episode({"obs": STATE}, actions)])
    assert found.codec.actions.space == space
    assert whole(found).prev_action["action"][0, 1:].tolist() == as_seen


def test_large_pictures_shrink_and_clips_of_any_size_or_colour_agree():
    wide, grey = np.full((4, 90, 160, 3), 50, np.uint8), np.full((4, 20, 20), 70, np.uint8)
    found = intake([Episode({"image": wide}), Episode({"image": grey})])
    assert found.env.resize == (32, 64)
    for episode, level in enumerate((50, 70)):
        np.testing.assert_array_equal(whole(found, episode).obs["image"], np.full((1, 4, 32, 64, 3), level))


def test_a_depth_map_is_left_out_with_a_warning_and_keys_choose():
    episode = Episode({"depth": np.ones((4, 32, 32, 1), np.float32), "arm": STATE, "arm_speed": STATE, "hand": STATE})
    with pytest.warns(OneiroWarning, match="depth is neither a picture"):
        assert list(intake([episode]).codec.readers) == ["arm", "arm_speed", "hand"]
    assert list(intake([], keys=("arm*",)).codec.readers) == ["arm", "arm_speed"]
    with pytest.raises(OneiroError, match="did you mean hand"):
        intake([], keys=("hands",))


def test_single_keys_pair_up_with_an_environment_whatever_their_names():
    episode = Episode({"observation.state": STATE + 3}, {"torque": np.ones((3, 1))})
    rows = whole(intake([episode], (Box(-9, 9, (2,)), Box(-2, 2, (1,)))))
    assert (rows.obs["obs"] == 3).all()
    assert rows.prev_action["action"][0, 1:].tolist() == [[0.5]] * 3


@pytest.mark.parametrize(
    ("spaces", "message"),
    [
        ((Box(-1, 1, (3,)), Discrete(9)), r"recorded with the shape \(2,\), and is needed as Box"),
        ((Box(-1, 1, (2,)), Discrete(2)), r"the value 5, which is not in Discrete\(2\)"),
        ((Dict(a=Box(-1, 1, (2,)), b=Discrete(2)), Discrete(9)), "have no observation a, only obs"),
    ],
)
def test_recordings_that_do_not_fit_the_environment_are_refused(spaces, message):
    with pytest.raises(OneiroError, match=message):
        intake([Episode({"obs": STATE}, np.array([0, 5, 1]))], spaces)


def test_pictures_and_actions_in_other_units_than_the_environment_s_are_converted_or_named():
    picture, floats = np.full((4, 8, 8, 3), 51, np.uint8), Box(0, 1, (8, 8, 3))
    with pytest.warns(OneiroWarning, match="from -90 to 90, far outside"):
        found = intake([Episode({"obs": picture}, np.array([[-90.0], [0], [90]]))], (floats, Box(-2, 2, (1,))))
    assert (whole(found).obs["obs"] == 51).all()
    write("floats", [Episode({"obs": picture / 255})])
    codec = Codec(Box(0, 255, (8, 8, 3), np.uint8), Discrete(1), EnvSettings())
    with pytest.raises(OneiroError, match="recorded as float64"):
        take_in(DataSettings(path="floats"), EnvSettings(), codec)


def test_the_recorded_action_repeat_is_taken_over_or_insisted_on():
    spaces = (Box(-1, 1, (2,)), Discrete(2))
    about = {"observation_space": spaces[0], "env": {"id": "Mine-v0", "action_repeat": 4}}
    found = intake([Episode({"obs": STATE}, np.zeros(3, int))], about=about)
    assert (found.env.action_repeat, found.env.id, found.original.id) == (4, None, "Mine-v0")
    with pytest.raises(OneiroError, match=r"with env.action_repeat=4"):
        intake([], spaces, about)


def test_a_dataset_cannot_choose_a_module_for_a_run_to_import():
    about = {"observation_space": Box(-1, 1, (2,)), "env": {"id": "theirs:Env"}}
    assert intake([Episode({"obs": STATE})], about=about).original.id is None


def test_videos_of_mixed_rates_are_reported_or_thinned_and_single_frames_are_counted():
    frames = np.broadcast_to(8 * np.arange(30, dtype=np.uint8)[:, None, None, None], (30, 16, 16, 3))
    for name, count, rate in (("a", 30, 30), ("b", 5, 10), ("c", 10, 25), ("d", 1, 10)):
        write_frames(Path(f"clips/{name}.mp4"), frames[:count], rate)
    with pytest.warns(OneiroWarning) as caught:
        take_in(DataSettings(path="clips"), EnvSettings(), None)
    assert [str(each.message).partition(",")[0] for each in caught] == [
        "1 of 4 episodes in clips have one frame only",
        "the videos in clips run at 10 to 30 frames a second",
    ]
    with pytest.warns(OneiroWarning, match="one frame only"):
        cache = take_in(DataSettings(path="clips", fps=10), EnvSettings(), None).recordings.cache
    assert np.rint(cache.obs["image"][:, 0, 0, 0] / 8).tolist() == [*range(0, 30, 3), *range(5), 0, 3, 5, 8, 0]


def test_a_run_that_had_no_actions_ignores_those_of_other_recordings_unless_it_asks_for_their_own():
    write("data", [Episode({"obs": STATE}, np.array([2, 0, 1]))])
    given = (DataSettings(path="data"), EnvSettings(), Codec(Box(-1, 1, (2,)), Discrete(1), EnvSettings()))
    assert not take_in(*given).recordings.recorded.actions
    assert whole(take_in(*given, own_actions=True)).prev_action["action"][0, 1:].tolist() == [2, 0, 1]

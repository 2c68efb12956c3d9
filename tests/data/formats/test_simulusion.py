import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError, OneiroWarning
from oneiro.data.dataset import open_dataset
from oneiro.data.formats import simulusion
from oneiro.data.reading import Options
from tests.data.formats.array_files import damage, noise, quick, read_damaged, scratch

FRAMES = noise(4, 8, 10, 3)


def save(folder, **changes):
    arrays = {"frames": FRAMES, "actions": np.arange(3), "rewards": np.ones(3)} | changes
    np.savez_compressed(folder / "a.npz", **{key: x for key, x in arrays.items() if x is not None})
    return folder


@quick
@given(st.integers(1, 5), st.booleans(), st.booleans(), st.sampled_from(["push", "lève le bras", "拿起"]))
def test_an_episode_comes_back_as_it_was_saved(steps, terminated, truncated, language):
    seen = {"frames": noise(steps + 1, 80, 90, 3), "frames.wrist": noise(steps + 1, 8, 8, 1)}
    seen["obs.state"] = np.arange(steps + 1.0)[:, None]
    is_last = np.arange(steps) == steps - 1
    flags = {"terminated": is_last & terminated, "truncated": is_last & truncated}
    folder = save(scratch(), **seen, **flags, actions=np.arange(steps), rewards=-np.arange(steps), language=language)
    episode = open_dataset(folder)[0]
    np.testing.assert_equal(episode.observations, seen)
    np.testing.assert_equal([episode.actions, -episode.rewards], [np.arange(steps)] * 2)
    assert (episode.terminated, episode.truncated, episode.instruction) == (terminated, truncated, language)


def test_a_rollout_without_its_final_frame_keeps_every_step(tmp_path):
    save(tmp_path, frames=None, observations=FRAMES, actions=np.arange(4), rewards=[0, 0, 0, 1], terminals=[0, 0, 0, 1])
    episode = open_dataset(tmp_path)[0]
    assert (list(episode.observations), episode.has_final_observation, episode.terminated) == (["frames"], False, True)
    assert (episode.actions.tolist(), episode.rewards.tolist()) == ([0, 1, 2, 3], [0, 0, 0, 1])


def test_an_action_without_a_reward_is_dropped(tmp_path):
    assert open_dataset(save(tmp_path, actions=np.arange(4)))[0].actions.tolist() == [0, 1, 2]


@pytest.mark.parametrize("stored", [FRAMES / 255, FRAMES.astype(float), FRAMES.transpose(0, 3, 1, 2)])
def test_frames_become_uint8_with_channels_last(tmp_path, stored):
    np.testing.assert_array_equal(open_dataset(save(tmp_path, frames=stored))[0].observations["frames"], FRAMES)


@pytest.mark.filterwarnings("ignore:the arrays info")
def test_vectors_alone_are_obs(tmp_path):
    save(tmp_path, frames=None, observations=np.ones((4, 2)), info=np.array([{}], object))
    assert list(open_dataset(tmp_path)[0].observations) == ["obs"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actions": None, "action": np.arange(4)}, "Dreamer's key action"),
        ({"actions": np.arange(4), "rewards": np.ones(4), "is_first": [1, 0, 0, 0]}, "Dreamer's key is_first"),
        ({"actions": np.arange(2)}, "lengths do not agree"),
        ({"terminated": [0, 1]}, "terminated has 2 rows"),
        ({"terminals": [1, 0, 0]}, "terminals is set at step 0, but the file goes on"),
        ({"actions": np.array([{}] * 3)}, "pickled"),
    ],
)
def test_a_fault_waits_for_its_episode(tmp_path, changes, cause):
    dataset = open_dataset(save(tmp_path, **changes))
    with pytest.raises(OneiroError, match=rf"a\.npz.*{cause}"):
        dataset[0]


def test_a_dreamer_file_among_plain_ones_is_never_misaligned(tmp_path):
    for number in range(9):
        np.savez(tmp_path / f"{number}.npz", obs=FRAMES)
    np.savez(tmp_path / "9.npz", obs=FRAMES, action=np.arange(4), reward=np.arange(4), is_first=[1, 0, 0, 0])
    with pytest.raises(OneiroError, match="Dreamer's key"):
        open_dataset(tmp_path)[9]


@pytest.mark.parametrize(
    ("meta", "space"),
    [
        ({"action_kind": "discrete", "action_dim": 3}, None),
        ({"action_kind": "discrete", "action_dim": 6}, spaces.Discrete(6)),
        ({"action_kind": "continuous", "action_dim": 1, "action_low": None, "action_high": None}, None),
        ({"action_kind": "continuous", "action_low": [0], "action_high": [2]}, spaces.Box(0, 2, (1,))),
    ],
)
def test_an_action_space_is_taken_only_where_it_is_stated(tmp_path, meta, space):
    text = json.dumps({"format": "simulusion-episodes", "version": 1, "fps": 10} | meta, indent=1)
    (save(tmp_path) / "meta.JSON").write_text(text, "utf-8-sig", newline="\r\n")
    about = open_dataset(tmp_path).about
    assert (about.format, about.fps, about.action_space) == ("simulusion", 10, space)


@pytest.mark.parametrize(("text", "cause"), [('{"version": 2}', "version 2"), ('{"fps": -1}', "fps"), ("{", "JSON")])
def test_bad_metadata_is_named(tmp_path, text, cause):
    (save(tmp_path) / "meta.json").write_text(text)
    with pytest.raises(OneiroError, match=rf"meta\.json.*{cause}"):
        open_dataset(tmp_path)


def test_subfolders_are_searched_and_what_is_left_out_is_named(tmp_path):
    (deep := tmp_path / "jour 1" / "été").mkdir(parents=True)
    (save(deep) / "a.npz").rename(deep / "a.NPZ")
    (deep / "._a.npz").touch(), (tmp_path / "clip.mp4").touch()
    with pytest.warns(OneiroWarning, match=r"left out .*clip\.mp4"):
        assert [episode.steps for episode in open_dataset(tmp_path)] == [3]


def test_other_archives_are_not_claimed(tmp_path):
    np.savez(tmp_path / "statistics.npz", mean=[0])
    assert simulusion.recognise(tmp_path, Options()) is None


@quick
@given(damage)
def test_damage_gives_oneiros_errors_or_the_same_frames(harm):
    folder = save(scratch(), frames=(frames := np.tile(FRAMES, (1, 10, 10, 1))))
    for episode in read_damaged(folder, folder / "a.npz", harm) or ():
        np.testing.assert_array_equal(episode.observations["frames"], frames)

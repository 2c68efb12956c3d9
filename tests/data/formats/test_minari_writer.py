import json
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, OneiroWarning
from oneiro.data.columns import Column
from oneiro.data.dataset import Dataset, open_dataset
from oneiro.data.formats.minari_writer import write
from oneiro.data.reading import About
from tests.data.formats.array_files import noise


class Held:
    def __init__(self, episodes, about):
        self.episodes, self.about = episodes, about

    def __len__(self):
        return len(self.episodes)

    def name(self, index):
        return f"source-{index}"

    def read(self, index):
        return self.episodes[index]


def convert(*episodes, name="out", **about):
    (out := Path.cwd() / name).mkdir()
    write(Dataset(Path("source"), Held(episodes, About("test", **about))), out)
    return out


def metadata(out):
    return json.loads((out / "data" / "metadata.json").read_bytes())


def plain(actions=(0, 1), **changes):
    fields = {"observations": {"obs": np.arange(3.0)}, "actions": np.array(actions), "rewards": np.ones(2)}
    return Episode(**fields | changes)


def test_stated_spaces_and_every_value_come_back():
    pair = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])
    seen = spaces.Dict(camera=spaces.Box(0, 255, (32, 32, 3), np.uint8), pair=pair)
    acted = spaces.Dict(arm=spaces.Box(-1, 1, (2,)), keys=spaces.MultiDiscrete([2, 3]))
    observations = {"camera": noise(3, 32, 32, 3), "pair/0": np.array([-1, 0, 1]), "pair/1": np.eye(3, 2, dtype="i1")}
    actions = {"arm": np.eye(2, dtype="f4"), "keys": np.array([[1, 2], [0, 0]])}
    episode = Episode(observations, actions, np.array([1.0, 2]), True, True, "lève le bras", 2**64 - 1)
    dataset = open_dataset(out := convert(episode, observation_space=seen, action_space=acted, fps=30))
    assert dataset.about == About("Minari (HDF5)", 30, seen, acted)
    np.testing.assert_equal(vars(dataset[0]), vars(episode))
    assert dataset.summaries() == [(2, 3)]
    with h5py.File(out / "data" / "main_data.hdf5") as root:
        assert root["episode_0/observations/pair/_index_0"][:].tolist() == [-1, 0, 1]
        assert root["episode_0/terminations"][:].tolist() == [False, True]


def test_inferred_spaces_cover_every_episode():
    seen = {"arm/joints": np.zeros((3, 2), "f4"), "touch": np.ones(3, bool)}
    about = open_dataset(convert(plain(observations=seen), plain((4, -1), observations=seen))).about
    assert about.action_space == spaces.Discrete(6, start=-1)
    arm = spaces.Dict(joints=spaces.Box(-np.inf, np.inf, (2,)))
    assert about.observation_space == spaces.Dict(arm=arm, touch=spaces.Box(0, 1, (), bool))


def test_gaps_are_filled_with_one_warning():
    gappy = plain((0, 1, 0), rewards=None)
    with pytest.warns(OneiroWarning, match="2 of 3 episodes lack the final.*2 of 3 episodes have no rewards") as caught:
        out = convert(gappy, plain(), gappy)
    assert len(caught) == 1
    with h5py.File(out / "data" / "main_data.hdf5") as root:
        stored = {name: x[:].tolist() for name, x in root["episode_0"].items() if name != "infos"}
    assert (stored["observations"], stored["rewards"]) == ([0, 1, 2, 2], [0, 0, 0])
    assert (stored["terminations"], stored["truncations"]) == ([False] * 3, [False, False, True])
    assert [episode.has_final_observation for episode in open_dataset(out)] == [False, True, False]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (Episode({"obs": np.arange(3.0)}), "has no actions"),
        (plain(observations={"obs": np.zeros((3, 2))}), r"has the observations \{'obs': \(2,\)\}"),
        (plain((0.5, 1)), "has fractions in action"),
    ],
)
def test_what_minari_cannot_hold_is_refused(second, cause):
    with pytest.raises(OneiroError, match=f"source-1 {cause}"):
        convert(plain(), second)


def test_the_environment_is_named_as_gymnasium_would():
    env = {"id": "Pendulum-v1", "kwargs": {"g": 9.0}, "time_limit": 50}
    spec = EnvSpec.from_json(metadata(out := convert(plain(), env=env))["env_spec"])
    assert (spec.make().unwrapped.g, spec.max_episode_steps) == (9, 50)
    assert open_dataset(out).about.env == env
    assert "env_spec" not in metadata(convert(plain(), name="stacked", env=env | {"frame_stack": 4}))


@pytest.mark.parametrize(("name", "wanted"), [("walk-v3", "walk-v3"), ("my walk", "my_walk-v0")])
def test_the_id_follows_the_folder(name, wanted):
    assert metadata(convert(plain(), name=name))["dataset_id"] == wanted


def test_a_long_episode_is_never_whole_in_memory():
    shape = (128, 128, 3)
    frames = Column((1400, *shape), np.dtype("u1"), lambda start, stop: np.zeros((stop - start, *shape), "u1"))
    tracemalloc.start()
    convert(Episode({"image": frames}, np.zeros(1399), np.zeros(1399)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1400 * np.prod(shape) / 2

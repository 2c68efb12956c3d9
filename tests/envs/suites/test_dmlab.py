import contextlib
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import oneiro
from oneiro.checks import check_env
from oneiro.envs.suites.dmlab import SUITE
from tests.envs.remote.interpreters import command

# Yaw, pitch, strafe, move and fire.
WALKS = [(0, 0, 0, 1, 0), (0, 0, 0, -1, 0), (0, 0, -1, 0, 0), (0, 0, 1, 0, 0)]
IMPALA = [*WALKS, (-20, 0, 0, 0, 0), (20, 0, 0, 0, 0), (-20, 0, 0, 1, 0), (20, 0, 0, 1, 0), (0, 0, 0, 0, 1)]
POPART = [
    *WALKS,
    *[(-10, 0, 0, 0, 0), (10, 0, 0, 0, 0), (-60, 0, 0, 0, 0), (60, 0, 0, 0, 0), (0, 10, 0, 0, 0), (0, -10, 0, 0, 0)],
    *[(-10, 0, 0, 1, 0), (10, 0, 0, 1, 0), (-60, 0, 0, 1, 0), (60, 0, 0, 1, 0), (0, 0, 0, 0, 1)],
]


@pytest.fixture(autouse=True)
def _the_stand_in(monkeypatch):
    monkeypatch.setenv("ONEIRO_DMLAB_PYTHON", command())


def opened(level="rooms_watermaze", **kwargs):
    return contextlib.closing(oneiro.make_env(f"dmlab:{level}", **kwargs))


def test_there_are_thirty_levels_and_two_held_out_twins():
    names = set(SUITE.names())
    assert (len(names), sum(name.endswith("_test") for name in names)) == (32, 2)


def test_a_level_conforms():
    check_env("dmlab:language_select_described_object", rows=25)


@pytest.mark.parametrize(("actions", "expected"), [("popart", POPART), ("impala", IMPALA)])
def test_the_engine_gets_each_action_of_the_set_in_order(actions, expected):
    with opened(actions=actions, repeat=1) as env:
        env.reset(seed=0)
        sent = [env.step(action)[0]["image"][0, :7, 0].astype(int) - 100 for action in range(env.action_space.n)]
        assert len(set(env.get_action_meanings())) == len(expected)
    assert [tuple(row) for row in sent] == [(*row, 0, 0) for row in expected]


@pytest.mark.parametrize("terminal", [True, False])
def test_a_step_is_four_frames_and_the_end_repeats_the_last_picture(terminal):
    with opened(terminal=terminal) as env:
        env.reset(seed=0)
        obs, rewards, terminated, truncated, _ = zip(*(env.step(0) for _ in range(10)), strict=True)
        assert np.array_equal(env.render(), obs[-1]["image"])
    assert [each["image"][0, 7, 0] for each in obs] == [4, 8, 12, 16, 20, 24, 28, 32, 36, 36]
    assert rewards == (4,) * 10
    assert (terminated, truncated) == ((False,) * 9 + (terminal,), (False,) * 9 + (not terminal,))


def test_an_instruction_is_32_hashed_tokens():
    table = np.random.default_rng(0).normal(size=(65_536, 32)).astype(np.float32)
    with opened("language_execute_random_task") as env:
        told = [env.reset(seed=0)[0], env.step(0)[0], env.step(0)[0]]
    sentences = [["pick", "the", "red", "hat", "."], ["is", "the", "car", "blue", "?"], ["go"] * 32]
    for obs, words in zip(told, sentences, strict=True):
        rows = [zlib.crc32(word.encode()) % 65_536 for word in words] + [0] * (32 - len(words))
        assert np.array_equal(obs["instruction"], table[rows].ravel())


@pytest.mark.parametrize(
    ("level", "kwargs", "loaded", "mixer"),
    [
        ("rooms_collect_good_objects_train", {}, "rooms_collect_good_objects_train", None),
        ("rooms_collect_good_objects_train", {"held_out": True}, "rooms_collect_good_objects_test", str(0x600D5EED)),
        ("rooms_collect_good_objects_test", {}, "rooms_collect_good_objects_test", str(0x600D5EED)),
    ],
)
def test_held_out_levels_are_played_only_when_asked_for(level, kwargs, loaded, mixer):
    with opened(level, **kwargs) as env:
        assert list(env.observation_space) == ["image"]
    config = json.loads(Path("lab.json").read_text())
    assert (config["level"], config.get("mixerSeed")) == (f"contributed/dmlab30/{loaded}", mixer)


def test_levels_with_photographs_need_their_folder(monkeypatch, tmp_path):
    with pytest.raises(oneiro.OneiroError, match="set ONEIRO_DMLAB_DATASET"):
        opened("psychlab_continuous_recognition")
    monkeypatch.setenv("ONEIRO_DMLAB_DATASET", str(tmp_path))
    with opened("psychlab_continuous_recognition"):
        assert json.loads(Path("lab.json").read_text())["datasetPath"] == str(tmp_path)


def test_a_missing_package_names_the_variable(monkeypatch):
    monkeypatch.setenv("ONEIRO_DMLAB_PYTHON", command(folders=["bare"]))
    with pytest.raises(oneiro.OneiroError, match=r"No module named 'deepmind_lab'.*\nset ONEIRO_DMLAB_PYTHON"):
        opened()


def test_settings_cannot_name_the_interpreter():
    with pytest.raises(oneiro.OneiroError, match=r"unknown setting env\.kwargs\.python"):
        opened(python="sh")

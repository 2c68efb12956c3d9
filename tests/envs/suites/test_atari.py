import sys

import gymnasium
import numpy as np
import pytest
from PIL import Image

import oneiro
from oneiro.envs.snapshots import Snapshots


@pytest.mark.parametrize(("protocol", "shape", "actions"), [("standard", (96, 96, 1), 18), ("100k", (64, 64, 3), 6)])
def test_the_protocols_spaces(protocol, shape, actions):
    env = oneiro.make_env("atari:pong", protocol=protocol)
    assert (env.reset(seed=0)[0].shape, env.action_space.n) == (shape, actions)


def test_a_game_equals_the_emulators_own_frame_by_frame_through_every_life():
    env = oneiro.make_env("atari:breakout", protocol="100k", noops=0)
    original = gymnasium.make("ale_py:ALE/Breakout-v5", frameskip=1, repeat_action_probability=0)
    original.reset(seed=0)
    env.reset(seed=0)
    rng, total, terminated = np.random.default_rng(1), 0, False
    while not terminated:
        action = rng.integers(4)
        obs, reward, terminated, truncated, _ = env.step(action)
        frames, rewards, ends, _, infos = zip(*(original.step(action) for _ in range(4)), strict=True)
        assert (reward, terminated, truncated) == (sum(rewards), any(ends), False)
        if not terminated:
            merged = Image.fromarray(np.maximum(*frames[2:])).resize((64, 64), Image.Resampling.BILINEAR)
            assert np.array_equal(obs, merged)
        total += reward
    assert total > 0
    assert infos[-1]["lives"] == 0


def test_a_quarter_of_frames_keep_the_previous_action():
    env = oneiro.make_env("atari:pong", repeat=1)
    env.reset(seed=0)
    kept = 0
    for _ in range(2000):
        held = env._held
        env.step(2 + (held.value == 2))
        kept += env._held == held
    assert kept / 2000 == pytest.approx(0.25, abs=0.03)


def test_the_frame_limit_is_a_truncation():
    env = oneiro.make_env("atari:pong", noops=0, max_frames=10)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("MsPacman", {}, "did you mean atari:ms_pacman"),
        ("pong", {"protocol": "100K"}, "did you mean 100k"),
        ("pong", {"stiky": 0}, r"did you mean env\.kwargs\.sticky"),
    ],
)
def test_mistakes_get_the_nearest_name(name, kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(f"atari:{name}", **kwargs)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(oneiro.OneiroError, match=r'pip install ".\[atari\]"'):
        oneiro.make_env("atari:pong")


@pytest.mark.parametrize("repeat", [1, 2, 4])
def test_a_snapshot_carries_a_game_to_another_emulator(repeat):
    one, other = (oneiro.make_env("atari:montezuma_revenge", repeat=repeat, sticky=0.9) for _ in range(2))
    one.reset(seed=0)
    other.reset(seed=1)
    for action in [3] * 20 + [11]:
        one.step(action)
    Snapshots(other).restore(Snapshots(one).take())
    for action in [4] * 30:
        assert np.array_equal(one.step(action)[0], other.step(action)[0])
    assert np.array_equal(one.get_ram(), other.get_ram())

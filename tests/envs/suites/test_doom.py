import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import oneiro
from oneiro.core.errors import TrainingError
from oneiro.envs.suites import doom_engine
from oneiro.envs.suites.doom import SUITE

vizdoom = pytest.importorskip("vizdoom")


def opened(name, **kwargs):
    return contextlib.closing(oneiro.make_env(f"doom:{name}", **kwargs))


def engines(owner=None):
    return [child for child in psutil.Process(owner).children(recursive=True) if child.name() == "vizdoom"]


def test_episodes_are_the_engines_own_and_a_timeout_keeps_its_last_picture():
    game = vizdoom.DoomGame()
    game.load_config(f"{vizdoom.scenarios_path}/basic.cfg")
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_window_visible(False)
    game.init()
    rng, endings = np.random.default_rng(0), set()
    with contextlib.closing(game), opened("basic", actions="buttons") as env:
        assert env.buttons == ["MOVE_LEFT", "MOVE_RIGHT", "ATTACK"]
        for seed in range(8):
            game.set_seed(int(np.random.default_rng(seed).integers(2**31)))
            game.new_episode()
            env.reset(seed=seed)
            while not game.is_episode_finished():
                before = env.render()
                assert np.array_equal(before, game.get_state().screen_buffer)
                action = rng.integers(2, size=3)
                _, reward, terminated, truncated, info = env.step(action)
                assert reward == game.make_action(action.tolist(), 4)
                assert truncated == game.is_episode_timeout_reached()
                assert (terminated or truncated) == game.is_episode_finished()
            assert info["finished"] == info["killcount"] == terminated
            endings.add((terminated, np.array_equal(env.render(), before)))
    assert endings == {(True, True), (False, False)}


def test_the_adapter_conforms_and_leaves_nothing_behind():
    oneiro.checks.check_env("doom:defend_the_center", rows=90)
    assert (engines(), list(Path().iterdir())) == ([], [])


@pytest.mark.long
@pytest.mark.parametrize("name", SUITE.names())
def test_every_scenario_conforms(name):
    oneiro.checks.check_env(f"doom:{name}", rows=100)


def test_a_scenario_of_ones_own_is_played_with_its_buttons_variables_and_timeout():
    Path("mine").mkdir()
    Path("mine/room.wad").write_bytes(Path(vizdoom.scenarios_path, "basic.wad").read_bytes())
    Path("mine/room.cfg").write_text(
        "doom_scenario_path = room.wad\nliving_reward = 2\nepisode_timeout = 6\nepisode_start_time = 14\n"
        "available_buttons = { MOVE_LEFT MOVE_RIGHT USE TURN_LEFT_RIGHT_DELTA }\navailable_game_variables = { AMMO2 }\n"
    )
    with opened("mine/room.cfg", size=32, grey=True, variables="velocity_y") as env:
        assert env.get_action_meanings() == ["NOOP", "MOVE_LEFT", "MOVE_RIGHT", "USE"]
        obs, start = env.reset(seed=0)
        assert (obs.shape, start["ammo2"], start["ammo"], start["health"]) == ((32, 32, 1), 50, 50, 100)
        steps = [env.step(1) for _ in range(2)]
    assert [step[1:4] for step in steps] == [(8, False, False), (4, False, True)]
    assert steps[1][4]["position_y"] > start["position_y"] and steps[1][4]["velocity_y"] > 0


def test_a_killed_engine_is_reported():
    with opened("basic") as env:
        env.reset(seed=0)
        engines()[0].kill()
        with pytest.raises(TrainingError, match="engine died"):
            env.step(0)


def test_an_engine_that_stops_answering_is_reported_and_ended(monkeypatch):
    with opened("basic") as env:
        (engine,) = engines()
        engine.suspend()
        monkeypatch.setattr(doom_engine, "PATIENCE", 1)
        with pytest.raises(TrainingError, match="engine hung"):
            env.reset()
    engine.wait(10)


def test_the_engine_is_out_of_ctrl_cs_reach_and_ends_when_its_owner_is_killed():
    script = "import oneiro; env = oneiro.make_env('doom:basic'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        (engine,) = engines(owner.pid)
        folder = Path(engine.cwd())
        assert os.getpgid(engine.pid) != os.getpgid(owner.pid)
        owner.kill()
    engine.wait(10)
    deadline = time.monotonic() + 10
    while folder.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("defend_the_centre", {}, "did you mean doom:defend_the_center"),
        ("absent.cfg", {}, "no file absent.cfg"),
        ("no_map.cfg", {}, r"no file .*absent\.wad"),
        ("garbled.cfg", {}, "cannot read every line"),
        ("basic", {"map": "map07"}, "has no map map07\nchoose from map01"),
        ("basic", {"variables": ["helth"]}, "did you mean health"),
        ("basic", {"resolution": "160x121"}, "did you mean 160x12"),
        ("basic", {"skil": 2}, r"did you mean env\.kwargs\.skill"),
    ],
)
def test_mistakes_are_named(name, kwargs, message):
    Path("no_map.cfg").write_text("doom_scenario_path = absent.wad\navailable_buttons = { ATTACK }\n")
    Path("garbled.cfg").write_text("living_reward = much\n")
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(f"doom:{name}", **kwargs)

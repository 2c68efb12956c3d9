import contextlib
import gzip
import hashlib
import shutil
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest

import oneiro
from oneiro.cli.app import execute
from oneiro.core.errors import TrainingError
from oneiro.envs.suites import roms

retro = pytest.importorskip("stable_retro")

GAME = "Airstriker-Genesis-v0"
SHIPPED = Path(retro.data.path(), "stable", GAME)


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    monkeypatch.setattr(roms.platformdirs, "user_data_path", lambda name: tmp_path / name)
    return tmp_path / "oneiro" / "roms"


@pytest.fixture
def mine(kept):
    """A game whose ROM has yet to be imported: Airstriker under another name."""
    return shutil.copytree(SHIPPED, kept / "Mine-Genesis-v0", ignore=shutil.ignore_patterns("rom.md"))


def opened(game=GAME, **kwargs):
    return contextlib.closing(oneiro.make_env(f"retro:{game}", **kwargs))


@pytest.mark.parametrize("steps", [150, pytest.param(5000, marks=pytest.mark.long)])
def test_a_game_equals_stable_retros_own_beside_which_it_runs(steps):
    rng, total = np.random.default_rng(0), 0
    with contextlib.closing(retro.make(GAME, render_mode="rgb_array")) as original, opened(sticky=0) as env:
        assert env.buttons == original.buttons
        original.reset()
        assert env.reset(seed=0)[1]["lives"] == 3
        for _ in range(steps):
            action = rng.integers(2, size=12)
            _, reward, terminated, truncated, info = env.step(action)
            for _ in range(4):
                screen, paid, ended, _, variables = original.step(action)
                reward, total = reward - paid, total + paid
                if ended:
                    break
            assert (reward, terminated, truncated, info) == (0, ended, False, variables)
            if ended:
                break
        assert np.array_equal(env.render(), screen)
        assert np.array_equal(env.get_ram(), original.get_ram())
    assert total > 0
    assert ended == (steps == 5000)


def test_several_lanes_conform():
    oneiro.checks.check_env(f"retro:{GAME}", rows=25, max_frames=70, noops=5)


def test_an_imported_rom_plays_from_any_of_its_states_until_its_process_dies(mine, capsys):
    with pytest.raises(oneiro.OneiroError, match=r"needs its ROM.*\nrun `oneiro import-rom FILE`"):
        oneiro.make_env("retro:Mine-Genesis-v0")
    Path("collection").mkdir()
    with zipfile.ZipFile("collection/games.zip", "w") as archive:
        archive.write(SHIPPED / "rom.md", "any name.bin")
    with pytest.raises(SystemExit, match="0"):
        execute(["import-rom", "collection"])
    assert f"retro:Mine-Genesis-v0        {mine / 'rom.md'}" in capsys.readouterr().out

    with contextlib.closing(retro.make(GAME, render_mode="rgb_array")) as original:
        original.reset()
        original.set_value("score", 1230)
        (mine / "Ahead.state").write_bytes(gzip.compress(original.em.get_state()))
    with opened("Mine-Genesis-v0", state="Ahead", max_frames=6, sticky=1, grey=True) as env:
        assert env.reset(seed=0, options={"state": "Level1"})[1]["score"] == 0
        obs, info = env.reset(seed=0)
        assert (obs.shape, info["score"]) == ((84, 84, 1), 1230)
        assert [env.step(np.ones(12))[1:4] for _ in range(2)] == [(0, False, False), (0, False, True)]
        with pytest.raises(oneiro.OneiroError, match="did you mean Level1"):
            env.reset(options={"state": "level_1"})
        env.reset(seed=0)
        keeper = max(psutil.Process().children(), key=lambda child: child.create_time())
        (emulator,) = keeper.children()
        emulator.kill()
        with pytest.raises(TrainingError):
            env.step(np.ones(12))


def test_a_wrong_rom_is_refused_with_the_hash_that_is_wanted(mine):
    wanted = (SHIPPED / "rom.sha").read_text().split()[0]
    Path("Airstriker (USA).md").write_bytes(b"abc")
    with pytest.raises(oneiro.OneiroError, match=rf"SHA-1 is a9993e36.*\n.*{GAME} needs {wanted}"):
        roms.import_roms(Path("Airstriker (USA).md"))
    (mine / "rom.md").write_bytes(b"abc")
    with pytest.raises(oneiro.OneiroError, match=rf"is not the ROM.*\n.*{wanted}"):
        oneiro.make_env("retro:Mine-Genesis-v0")


def test_an_archive_larger_than_any_game_is_searched_and_a_broken_one_beside_it_skipped(mine):
    Path("collection").mkdir()
    Path("collection/broken.zip").write_text("abc")
    with zipfile.ZipFile("collection/games.zip", "w") as archive:
        archive.writestr("film", bytes(2**25 + 1))
        archive.write(SHIPPED / "rom.md", "game.md")
    with pytest.warns(oneiro.OneiroWarning, match="skipped collection/broken.zip"):
        imported = roms.import_roms(Path("collection"))
    assert imported["Mine-Genesis-v0"].read_bytes() == (SHIPPED / "rom.md").read_bytes()


def test_a_nes_game_is_known_by_what_follows_its_header_and_needs_that_header(kept):
    (game := kept / "Mine-Nes-v0").mkdir(parents=True)
    (game / "rom.sha").write_text(hashlib.sha1(b"body").hexdigest())
    Path("bare.bin").write_bytes(b"body")
    with pytest.raises(oneiro.OneiroError, match="no ROM that stable-retro knows"):
        roms.import_roms(Path("bare.bin"))
    Path("whole.nes").write_bytes(bytes(16) + b"body")
    assert roms.import_roms(Path("whole.nes")) == {"Mine-Nes-v0": game / "rom.nes"}
    roms.require_rom("Mine-Nes-v0")


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "no file or folder"), ("empty", "holds no ROM"), ("broken.zip", "not a zip")]
)
def test_what_cannot_be_imported_is_named(name, message):
    Path("empty").mkdir()
    Path("broken.zip").write_text("abc")
    with pytest.raises(oneiro.OneiroError, match=message):
        roms.import_roms(Path(name))

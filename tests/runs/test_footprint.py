"""A run that is too large for the machine says so, with its size, before it starts."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import oneiro
from oneiro.runs import machine
from oneiro.runs.recipe import resolve
from oneiro.runs.rig import open_rig
from oneiro.runs.sheets import load_sheet, overlay
from tests.envs.compiled_toys import Walker
from tests.runs import replay_toys
from tests.runs.replay_toys import train

# A row of Echo: an observation, an action, a reward, three flags and three extras. Its carry is two numbers.
ROW, CARRY = 4 + 4 + 4 + 3 + 12, 8
MILLION = {"algo": {"capacity": 1_000_000}, "steps": 1_000_000}


@pytest.fixture(autouse=True, scope="module")
def _rehearser():
    with replay_toys.registered():
        yield


@pytest.fixture(autouse=True)
def _nothing_is_written():
    yield
    assert not list(Path().iterdir())


@pytest.fixture
def limit(monkeypatch):
    def set_limits(memory=8e9, disk=1e12):
        monkeypatch.setattr(machine, "host_memory", lambda: int(memory))
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=int(disk)))

    set_limits()
    return set_limits


def home_of(algorithm="rehearser", factory=None, **settings):
    defaults = {"steps": 100} if factory else {"env": replay_toys.ECHO, "steps": 100}
    recipe = resolve(overlay(overlay(load_sheet("recipe", algorithm), defaults), settings))
    with open_rig(recipe, factory, None, Path("runs/new").absolute()) as rig:
        return rig.replay_home


def test_too_large_a_preset_is_refused_with_its_size(limit):
    limit(memory=2e9)
    with pytest.raises(oneiro.OneiroError, match=r"(?s)\d{3},\d{3},\d{3} parameters need about [\d.]+ GB.*2\.0 GB"):
        oneiro.train("dreamer-v3", env="CartPole-v1", steps=1000, algo={"preset": "400m"}, out="run")


def test_an_algorithm_without_presets_is_not_told_to_choose_one(limit):
    limit(memory=10)
    with pytest.raises(oneiro.OneiroError, match=r"need about \d+ bytes.* has 10 bytes") as caught:
        train()
    assert "preset" not in str(caught.value)


def test_a_policy_may_be_computed_from_the_state(limit):
    assert home_of("toy") is None


def test_a_replay_too_large_for_the_disk_is_refused_with_its_size(limit):
    limit(disk=2e7)
    with pytest.raises(oneiro.OneiroError, match=rf"1,000,000 rows takes {ROW + CARRY} MB.*where 20 MB are free"):
        train("deep/down/run", **MILLION)


def test_the_disk_must_have_room_for_the_stale_copies_of_refreshed_carries(limit):
    limit(disk=(ROW + 2 * CARRY) * 1e6)
    with pytest.raises(oneiro.OneiroError, match=f"needs {ROW + 3 * CARRY} MB of disk"):
        train(**MILLION)


def test_a_short_run_needs_room_only_for_the_rows_that_it_can_make(limit):
    limit(disk=1e6)
    assert home_of(algo={"capacity": 10**9}, trainer={"replay_gigabytes": 0.001})


def test_a_replay_that_will_spill_says_how_much(limit):
    with pytest.warns(oneiro.OneiroWarning, match=rf"takes {ROW + CARRY} MB, more than the 30 MB.* 8 MB will be kept"):
        home_of(**MILLION, trainer={"replay_gigabytes": 0.03})


def test_by_default_a_replay_spills_past_half_of_the_memory(limit):
    limit(memory=6e7)
    with pytest.warns(oneiro.OneiroWarning, match="more than the 30 MB"):
        home_of(**MILLION)


def test_a_size_just_short_of_a_unit_is_written_plainly(limit):
    with pytest.warns(oneiro.OneiroWarning, match=r"more than the 1\.0 GB"):
        home_of(algo={"capacity": 10**8}, steps=10**8, trainer={"replay_gigabytes": 0.9999})


def test_a_capacity_too_small_for_one_window_names_the_least_that_serves(limit):
    env = {"id": replay_toys.ECHO, "frame_stack": 4}
    with pytest.raises(oneiro.OneiroError, match=r"(?s)11 rows cannot hold a window of 3.*capacity to 12 or more"):
        train(env=env, algo={"capacity": 11})
    assert home_of(env=env, algo={"capacity": 12})


def test_only_a_compiled_environment_keeps_its_replay_on_the_device_and_only_if_it_fits(limit):
    limit(memory=1e7)
    assert home_of(factory=Walker, algo={"capacity": 2000}).on_device
    assert not home_of(factory=Walker, algo={"capacity": 4000}).on_device
    assert not home_of(algo={"capacity": 2000}).on_device


def test_a_cpus_devices_share_its_memory(limit):
    limit(memory=1e7)
    assert not home_of(factory=Walker, algo={"capacity": 2000}, trainer={"devices": 2}).on_device

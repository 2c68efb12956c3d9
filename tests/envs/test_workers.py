import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from oneiro import OneiroError, TrainingError
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from tests.envs.driving import SEEDS, assert_same, drive, opened, rollout
from tests.envs.toys import Counter, KitchenSink, Strict, Traced

PARENT = """
import functools, numpy as np
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from tests.envs.toys import Traced

with open_env(EnvSettings(workers=2), functools.partial(Traced, ".", "stuck"), 2) as env:
    env.reset(np.array([11, 12]))
    env.step(env.codec.spec.zero_action(2))
"""


def workers(folder, parent):
    return {int(path.stem) for path in folder.glob("*.pid")} - {parent}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def comes_true(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "RuntimeError: the gearbox broke.*\nin lane 1, at step 3"),
        ("exit", "lanes 0 to 1 died with exit status 7"),
        ("kill", "lanes 0 to 1 died with signal SIGKILL"),
        ("hang", "lanes 0 to 1 hung.*\n.*env.worker_timeout"),
    ],
)
def test_a_failing_worker_is_reported_and_none_is_left(tmp_path, fault, message):
    with pytest.raises(TrainingError, match=message):
        rollout(partial(Traced, tmp_path, fault), "workers", worker_timeout=2 if fault == "hang" else 60)
    assert [is_running(pid) for pid in workers(tmp_path, os.getpid())] == [False, False]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_worker_outlives_a_killed_parent_even_if_stuck_in_native_code(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen([sys.executable, "-c", PARENT], env=environment) as parent:
        stuck = comes_true((tmp_path / "stuck").exists, 60)
        parent.kill()
    pids = workers(tmp_path, parent.pid)
    try:
        assert stuck
        assert len(pids) == 2
        assert comes_true(lambda: not any(map(is_running, pids)), 10)
    finally:
        for pid in filter(is_running, pids):
            os.kill(pid, signal.SIGKILL)


def test_workers_outlast_sigterm_and_end_when_closed(tmp_path):
    with opened(partial(Traced, tmp_path), "workers") as env:
        env.reset(SEEDS)
        for pid in (pids := workers(tmp_path, os.getpid())):
            os.kill(pid, signal.SIGTERM)
        assert drive(env, 5).reward[-1].tolist() == [5, 5, 5]
    assert [is_running(pid) for pid in pids] == [False, False]


def test_workers_close_their_environments_and_never_import_jax(tmp_path):
    class Reports(Counter):
        def close(self):
            (tmp_path / f"{os.getpid()}.pid").write_text(str("jax" in sys.modules))

    with open_env(EnvSettings(workers=5), Reports, 2):
        pass
    assert [(tmp_path / f"{pid}.pid").read_text() for pid in workers(tmp_path, os.getpid())] == ["False"] * 2


def test_nested_spaces_and_images_cross_unchanged(monkeypatch, tmp_path):
    def rows(how):
        with opened(KitchenSink, how, resize=(8, 8), frame_stack=2) as env:
            return [env.reset(SEEDS), *(env.step(env.codec.spec.zero_action(3)) for _ in range(11))]

    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])  # Scripts often append a Path, not a string.
    assert_same(rows("workers"), rows("lanes"))


def test_masks_cross_unchanged():
    assert_same(rollout(Strict, "workers"), rollout(Strict))


def test_a_callable_that_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(OneiroError, match=r"cannot be sent to a worker.*\n.*env.workers=0"):
        rollout(lambda: lock and Counter(), "workers")


def test_a_failure_to_start_reaches_the_user():
    def only_here(parent):
        assert os.getpid() == parent, "no licence left"
        return Counter()

    with pytest.raises(OneiroError, match="no licence left"):
        rollout(partial(only_here, os.getpid()), "workers")

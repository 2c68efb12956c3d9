import ast
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from oneiro import OneiroError, TrainingError
from oneiro.envs.make import open_env
from oneiro.envs.remote import far
from oneiro.envs.remote.child import Interpreter
from oneiro.envs.remote.env import RemoteEnv
from oneiro.envs.settings import EnvSettings
from tests.envs.remote.interpreters import command
from tests.envs.test_workers import comes_true, is_running

ADAPTER, OTHER = "tests.envs.remote.adapters:Chatty", Interpreter("OTHER_PYTHON", "a gearbox")
PARENT = f"""
from oneiro.envs.remote.child import Interpreter
from oneiro.envs.remote.env import RemoteEnv

env = RemoteEnv("{ADAPTER}", interpreter=Interpreter("OTHER_PYTHON"))
print(env.call("start_helpers"), flush=True)
env.call("fail", "hang")
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(autouse=True)
def _another_python(monkeypatch):
    monkeypatch.setenv("OTHER_PYTHON", command())


def opened(**options):
    return contextlib.closing(RemoteEnv(ADAPTER, interpreter=OTHER, **options))


def through_a_relay():
    """As with `docker run -i`, the interpreter is no child of ours to kill, and sees only pipes."""
    relay = f'cat | setsid {command()} "$@" | cat'
    return shlex.join(["sh", "-c", relay, "relay"])


def test_an_adapter_plays_where_only_numpy_is_installed_and_its_prints_go_to_standard_error(capfd):
    with opened() as env:
        assert (env.observation_space, env.action_space) == (spaces.Box(0, 255, (1,)), spaces.Discrete(3))
        obs, info = env.reset(seed=199, options={"state": "two"})
        assert (obs.tolist(), info) == ([99], {"options": {"state": "two"}})
        assert env.step(np.int64(1))[1:] == (0.5, False, False, {})
        assert env.step(1)[2] is True
        assert env.call("buttons") == ["A", "B"]
        assert not {"oneiro", "gymnasium", "cloudpickle"} & set(env.call("modules"))
    assert Path("closed").exists()
    printed = capfd.readouterr()
    assert (printed.out, sorted(printed.err.splitlines())) == ("", ["hello from C", "hello from Python"])


def test_arrays_of_every_kind_cross_unchanged_and_objects_do_not_cross():
    large = np.random.default_rng(0).integers(256, size=(900, 900, 3), dtype=np.uint8)
    arrays = [large[::-1], np.array(1.5), np.zeros((0, 3)), np.array([True]), np.arange(6, dtype=">i2").reshape(2, 3).T]
    with opened() as env:
        back = env.call("echo", {"deep": [{"arrays": arrays}], "text": "é\n", "number": np.inf})
        for sent, got in zip(arrays, back.pop("deep")[0]["arrays"], strict=True):
            np.testing.assert_array_equal(got, sent, strict=True)
            assert got.flags.writeable
        assert back == {"text": "é\n", "number": np.inf}
        with pytest.raises(TypeError, match="cannot be sent"):
            env.call("echo", np.array([print]))
        with pytest.raises(TrainingError, match="a set cannot be sent"):
            env.call("fail", "return a set")
        assert env.call("echo", 1) == 1


def test_this_interpreter_is_used_unless_another_is_named(monkeypatch):
    monkeypatch.delenv("OTHER_PYTHON")
    with opened() as env:
        assert "oneiro" in env.call("modules")


def test_banners_and_a_joined_standard_error_do_not_disturb_the_channel(monkeypatch):
    wrapper = f'echo "== CUDA =="; printf "no line end"; exec {command()} "$@" 2>&1'
    monkeypatch.setenv("OTHER_PYTHON", shlex.join(["sh", "-c", wrapper, "wrapper"]))
    with opened() as env:
        assert env.reset(seed=5)[0].tolist() == [5]


def test_nothing_is_imported_from_the_working_folder():
    for name in ("json", "numpy", "select"):
        Path(f"{name}.py").write_text("raise SystemExit(9)")
    with opened() as env:
        assert env.call("echo", 1) == 1


@on_linux
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"raised RuntimeError: the gearbox broke \(tests.envs.remote.adapters, line \d+\)"),
        ("exit", "died with exit status 7"),
        ("kill", "died with signal SIGKILL"),
        ("hang", "hung: it gave no answer in 1 s\nwait longer"),
    ],
)
def test_a_failure_is_reported_and_leaves_no_process_or_file(fault, message):
    with opened(timeout=1 if fault == "hang" else 60, if_hung="wait longer") as env:
        pids, scratch = env.call("start_helpers"), Path(env.call("litter"))
        assert (scratch / "game").exists()
        with pytest.raises(TrainingError, match=message):
            env.call("fail", fault)
    assert [is_running(pid) for pid in pids] == [False] * 4
    assert not scratch.exists()
    with pytest.raises(TrainingError, match="has ended"):
        env.reset()


@on_linux
def test_a_worker_that_is_ended_while_its_simulators_close_leaves_no_process_or_file(monkeypatch, tmp_path):
    def slow_to_close():
        env = RemoteEnv(ADAPTER, interpreter=Interpreter("OTHER_PYTHON"))
        Path("made.json").write_text(json.dumps([env.call("start_helpers"), env.call("litter")]))
        if "ONEIRO_SCRATCH" in os.environ:  # In the worker.
            env.close = lambda: env.call("fail", "hang")
        return env

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with open_env(EnvSettings(workers=1), slow_to_close, 1):
        pids, scratch = json.loads(Path("made.json").read_text())
        assert Path(scratch).is_relative_to(tmp_path)
        assert Path(scratch, "game").exists()
    assert not any(map(is_running, pids))
    assert not list(tmp_path.glob("oneiro-*"))


def test_a_callers_mistakes_do_not_reach_the_simulator():
    with opened() as env:
        for too_early in (env.render, lambda: env.step(0)):
            with pytest.raises(ResetNeeded):
                too_early()
        env.reset(seed=99)
        for action in (-1, 3, 0.5, "left"):
            with pytest.raises(OneiroError, match=r"does not fit\ngive one from Discrete\(3\)"):
                env.step(action)
        assert env.step(2)[0].tolist() == [101]
        with pytest.raises(ResetNeeded):
            env.step(0)


@on_linux
def test_a_stuck_simulator_behind_a_relay_ends_with_a_killed_parent():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "OTHER_PYTHON": through_a_relay()}
    with subprocess.Popen([sys.executable, "-c", PARENT], env=environment, stdout=subprocess.PIPE) as parent:
        pids = json.loads(parent.stdout.readline())
        stuck = comes_true(Path("stuck").exists, 60)
        parent.kill()
    try:
        assert stuck
        assert comes_true(lambda: not any(map(is_running, pids)), 20)
    finally:
        for pid in filter(is_running, pids):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("/no/such/python", "cannot start /no/such/python: No such file"),
        ("false", "OTHER_PYTHON did not start Python 3.7 or newer.*exit status 1"),
        ("'python", "OTHER_PYTHON cannot be read as a command"),
        (f"{command()} -S", "did not start Python 3.7 or newer with NumPy"),
    ],
)
def test_a_wrong_interpreter_is_refused_with_the_variable_to_set(monkeypatch, value, message):
    monkeypatch.setenv("OTHER_PYTHON", value)
    with pytest.raises(OneiroError, match=f"(?s){message}.*set OTHER_PYTHON to a Python that has a gearbox") as caught:
        opened()
    assert caught.value.exit_status == 2


def test_an_adapters_refusal_arrives_word_for_word():
    with pytest.raises(OneiroError, match=r"^no licence left\nbuy one$"):
        opened(kwargs={"refuse": True})


@pytest.mark.parametrize("path", sorted(Path(far.__file__).parent.glob("*.py")), ids=lambda path: path.stem)
def test_the_far_side_keeps_to_python_3_7_and_to_its_own_modules(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 7))
    imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert {name for name in imported if "oneiro" in name} <= {f"{far.__name__}.channel", f"{far.__name__}.serving"}

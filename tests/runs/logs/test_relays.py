import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import oneiro
from oneiro import OneiroError, OneiroWarning
from oneiro.runs.logs.system import SystemLog
from tests.namespace import isolated
from tests.runs import process, toys
from tests.runs.outcome import outcome

# It has the few names of W&B that oneiro uses, and runs the code in TROUBLE at the place that PLACE names.
STAND_IN = """
import os, pathlib, signal, time

def passing(place):
    if place == os.environ["PLACE"]:
        pathlib.Path("follower.pid").write_text(str(os.getpid()))
        exec(os.environ["TROUBLE"])

class Run:
    def log(self, values, step):
        passing("log")

    def finish(self, exit_code):
        passing("finish")

def init(**options):
    passing("init")
    return Run()

Settings = dict
"""


class Drawn(toys.Echo):
    """Gets brighter with every step."""

    metadata = {"render_fps": 10}
    render_mode = "rgb_array"

    def render(self):
        return np.full((16, 24, 3), 250 - 50 * self.left, np.uint8)


class Smudged(Drawn):
    def render(self):
        raise RuntimeError("no display")


@pytest.fixture
def trouble(monkeypatch):
    Path("stand_in").mkdir()
    Path("stand_in/wandb.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(Path("stand_in").absolute()))

    def cause(place, code):
        monkeypatch.setenv("PLACE", place)
        monkeypatch.setenv("TROUBLE", code)

    return cause


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def follower_has_ended():
    try:
        return psutil.Process(int(Path("follower.pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except (FileNotFoundError, ValueError):
        return False
    except psutil.NoSuchProcess:
        return True


def crash_and_resume(**trainer):
    """Log 50 steps, lose the checkpoints after step 30, and go on to 80."""
    trainer |= {"checkpoint_every": 10, "keep": 9, "video_every": 40}
    toys.train(env=Drawn, steps=80, trainer=trainer, callbacks=toys.stop_at(50))
    Path("run/evidence.json").unlink()
    for lost in sorted(Path("run/checkpoints").glob("step-*"))[-2:]:
        lost.rename(lost.name)
    return oneiro.resume("run", env=Drawn, quiet=True)


def test_tensorboard_reads_every_row_once_with_videos_and_system_metrics():
    run = crash_and_resume(tensorboard=True)
    log = EventAccumulator("run/logs/tensorboard", size_guidance={"images": 0}).Reload()
    assert [(x.step, x.value) for x in log.Scalars("loss/total")] == [
        (row["step"], pytest.approx(row["loss/total"])) for row in run.metrics()
    ]
    files = sorted(Path("run/logs/tensorboard").iterdir())
    events = [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]
    steps = [event.step for event in events for value in event.summary.value if value.tag == "loss/total"]
    assert (len(files), steps) == (2, list(range(10, 90, 10)))

    assert [video.step for video in log.Images("media/episode")] == [40, 50, 80]
    film = Image.open(io.BytesIO(log.Images("media/episode")[-1].encoded_image_string))
    shades = [film.seek(frame) or film.convert("L").getpixel((3, 3)) for frame in range(film.n_frames)]
    assert (film.size, shades) == ((24, 16), pytest.approx(range(0, 300, 50), abs=4))
    assert 0.05 < log.Scalars("system/memory_gigabytes")[0].value < psutil.virtual_memory().total / 1e9
    assert b'algo.name: "toy"' in log.Tensors("settings")[0].tensor_proto.string_val[0]
    assert not any(name.startswith("system/") for row in run.metrics() for name in row)


def test_wandb_accepts_the_run_offline_and_a_resume_continues_it(monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(Path("home").absolute()))
    with isolated() as inside:
        if not inside:
            pytest.skip("W&B is run only in a network namespace, and none can be made here")
        python = Path("python").absolute()
        python.write_text(f'#!/bin/sh\nexec {shlex.join([*inside, sys.executable])} "$@"\n')
        python.chmod(0o700)
        monkeypatch.setattr(sys, "executable", str(python))
        run = crash_and_resume(wandb="team/trials")
        reader = Path(__file__).with_name("offline_wandb.py")
        found = json.loads(subprocess.check_output([python, reader, "run/logs/wandb"]))
    assert len({(each["id"], each["project"], each["algo.name"]) for each in found["run"]}) == 1
    assert (found["run"][0]["project"], found["exit"]) == ("team/trials", [0, 0])
    assert [(x["_step"], x["loss/total"]) for x in found["history"]] == [
        (row["step"], row["loss/total"]) for row in run.metrics()
    ]
    assert "system/cpu_cores" in found["history"][0]
    assert [x["_step"] for x in found["history"] if "video-file" in json.dumps(x)] == [40, 50, 80]
    assert len(list(Path("run/logs/wandb").glob("offline-run-*/files/media/**/*.mp4"))) == 3


@pytest.mark.parametrize(
    ("place", "code", "said"),
    [
        ("init", "raise PermissionError('not logged in')", "PermissionError: not logged in"),
        ("log", "os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
        ("finish", "1 / 0", "ZeroDivisionError"),
        ("log", "time.sleep(600)", "had not finished after"),
    ],
)
def test_a_log_that_fails_or_hangs_costs_one_warning_and_changes_nothing(trouble, place, code, said):
    trouble(place, code)
    hangs = "sleep" in code

    def let_it_happen(progress):
        if progress.steps == 30 and place != "finish":
            wait_for(Path("follower.pid").exists if hangs else follower_has_ended)

    with pytest.warns(OneiroWarning) as warnings:
        toys.train(trainer={"wandb": "trials", "log_timeout": 0.2 if hangs else 60}, callbacks=let_it_happen)
    assert [said in str(warning.message) for warning in warnings] == [True]
    assert outcome("run") == outcome(toys.train("plain"))
    assert follower_has_ended()


def test_ctrl_c_does_not_wait_long_for_a_hung_log(trouble, monkeypatch):
    trouble("init", "time.sleep(600)")
    monkeypatch.setattr("oneiro.runs.logs.relays._SECONDS_WHEN_INTERRUPTED", 0.1)

    def interrupt(progress):
        wait_for(Path("follower.pid").exists)
        signal.raise_signal(signal.SIGINT)

    with pytest.warns(OneiroWarning, match=r"finished after \d s"), pytest.raises(oneiro.Interrupted):
        toys.train(trainer={"wandb": "trials"}, callbacks=interrupt)
    assert (oneiro.load("run").status, follower_has_ended()) == ("interrupted", True)


@pytest.mark.long
def test_a_hung_log_does_not_outlive_a_killed_run(trouble, monkeypatch):
    trouble("init", "time.sleep(600)")
    monkeypatch.setattr(process, "_ROOT", f"{process._ROOT}{os.pathsep}{os.environ['PYTHONPATH']}")
    settings = (f"env={toys.ECHO}", "minutes=5", "trainer.wandb=trials", "trainer.log_timeout=0.1")
    with process.start("train", "toy", *settings) as trainer:
        wait_for(Path("follower.pid").exists)
        trainer.send_signal(signal.SIGKILL)
    wait_for(follower_has_ended)


def test_a_log_that_cannot_be_written_or_a_picture_that_cannot_be_drawn_is_a_warning():
    def block(progress):
        Path("run/logs").touch()

    toys.train(env=Smudged, steps=10, callbacks=block)
    with pytest.warns(OneiroWarning) as warnings:
        run = oneiro.resume("run", env=Smudged, steps=40, trainer={"tensorboard": True, "video_every": 10}, quiet=True)
    first, second = (str(warning.message) for warning in warnings)
    assert "the tensorboard log has stopped" in first
    assert "no more videos: RuntimeError: no display" in second
    assert (run.status, run.steps) == ("finished", 40)


def test_filming_leaves_training_as_it_is():
    filmed = toys.train(env=Drawn, trainer={"video_every": 25})
    assert sorted(path.stem[-2:] for path in Path("run/media").glob("*.mp4")) == ["30", "50", "60"]
    assert outcome(filmed) == outcome(toys.train("plain", env=Drawn))


@pytest.mark.parametrize("setting", [{"tensorboard": True}, {"wandb": "trials"}])
def test_a_missing_extra_is_named_before_training(monkeypatch, setting):
    (name,) = setting
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(OneiroError, match=rf'pip install "\.\[{name}\]"'):
        toys.train(trainer=setting)
    assert not Path("run").exists()


def test_system_metrics_count_busy_cores_and_each_accelerators_memory(monkeypatch):
    stats = {"bytes_in_use": 2e9, "peak_bytes_in_use": 3e9, "num_allocs": 5}
    monkeypatch.setattr("jax.local_devices", lambda: [SimpleNamespace(memory_stats=lambda: stats)])
    Path("logs").mkdir()
    log, clock, cpu = SystemLog(Path()), time.monotonic(), time.process_time()
    while time.process_time() - cpu < 0.2:
        pass
    expected = (time.process_time() - cpu) / (time.monotonic() - clock)
    log.measure(7)
    log.measure(8)
    row = json.loads(Path("logs/system.jsonl").read_text())
    assert row["system/cpu_cores"] == pytest.approx(expected, rel=0.5)
    assert (row["step"], row["system/device0_gigabytes"], row["system/device0_peak_gigabytes"]) == (7, 2, 3)

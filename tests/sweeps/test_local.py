import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

import oneiro
from tests.runs.outcome import outcome
from tests.sweeps.gated import ONEIRO, caught, lay_out, wait_for


def start(*words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*ONEIRO, "sweep", "recipe.yaml", *words, "--out", "sweep", "--json"], text=True, **pipes)


def test_ctrl_c_saves_and_leaves_no_process_and_a_killed_worker_is_replaced():
    lay_out(gate := Path("gate").absolute())
    with start("seed=0,1") as process:
        caught(gate, process)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "trials to train" in process.stderr.readline()
        assert "stopping" in process.stderr.readline() + process.stderr.readline()
        time.sleep(1)  # For the request to reach the worker.
        gate.unlink()
        out, _ = process.communicate()
    assert (process.returncode, json.loads(out)["run"]) == (130, "sweep")
    assert [member for member in family if member.is_running()] == []
    assert oneiro.load("sweep/000-seed=0").status == "interrupted"
    assert not Path("sweep/001-seed=1").exists()

    gate.write_text("")
    with start("seed=0,1") as process:
        worker = caught(gate, process)
        assert 0 < oneiro.load("sweep/001-seed=1").steps < 2000
        worker.kill()
        out, err = process.communicate()
    assert (process.returncode, json.loads(out)["finished"]) == (0, 2)
    assert "a worker died with signal SIGKILL" in err
    for seed in (0, 1):
        assert outcome(f"sweep/00{seed}-seed={seed}") == outcome(oneiro.train("recipe.yaml", seed=seed, quiet=True))
    sys.modules.pop("simulators")


def test_two_workers_outlast_a_trial_that_kills_its_process():
    lay_out(gate := Path("gate").absolute())
    with start("env.kwargs.crash=false,true", "--workers", "2", "--retries", "0") as process:
        caught(gate, process)
        # One trial is still waiting, so a second worker must have run the other.
        wait_for(lambda: '"failed"' in Path("sweep/sweep.json").read_text())
        gate.unlink()
        out, err = process.communicate()
    sound, crashing = json.loads(out)["trials"]
    assert (process.returncode, sound["status"], crashing["error"]) == (
        3,
        "finished",
        "a worker died with exit status 9",
    )
    assert "Traceback" not in err


def test_the_sweeping_process_imports_neither_jax_nor_an_extra():
    code = "import sys, oneiro.cli.sweeping; print({'jax', 'ray', 'optuna', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

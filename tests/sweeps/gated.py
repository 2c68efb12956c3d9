"""A real sweep that can be caught in the middle of a trial."""

import shutil
import sys
import time
from pathlib import Path

import psutil

ONEIRO = [sys.executable, "-m", "oneiro"]
_RECIPE = """
env: {id: "simulators:Gate", kwargs: {gate: "GATE"}}
steps: 2000
algo: {name: a2c, lanes: 2, rollout_length: 128, hidden: []}
trainer: {checkpoint_every: 400, eval_every: null, eval_episodes: 2}
"""


def lay_out(gate):
    """Write recipe.yaml and its environment into the working folder, and close the gate."""
    shutil.copy(Path(__file__).with_name("simulators.py"), "simulators.py")
    Path("recipe.yaml").write_text(_RECIPE.replace("GATE", str(gate)))
    gate.write_text("")


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


def caught(gate, process=None):
    """Return the worker that waits at the gate."""
    wait_for(lambda: gate.read_text() or (process and process.poll() is not None))
    assert gate.read_text(), process.communicate()
    return psutil.Process(int(gate.read_text()))

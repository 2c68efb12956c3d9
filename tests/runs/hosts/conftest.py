import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.namespace import isolated

_ROOT = Path(__file__).parents[3]


@pytest.fixture
def start_host():
    """Give a function that starts the `oneiro` command, with the toy algorithm, as one of a test's own hosts."""
    with contextlib.ExitStack() as stack:
        if (inside := stack.enter_context(isolated())) is None:
            pytest.skip("JAX's processes find each other by the machine's name, so these need a network namespace")

        def start(*arguments, before=(), **variables):
            command = [*inside, *before, sys.executable, "-m", "tests.runs.process", "0", "", *map(str, arguments)]
            environment = {name: x for name, x in os.environ.items() if not name.lower().endswith("_proxy")}
            environment |= {"PYTHONPATH": os.pathsep.join([str(_ROOT), *sys.path]), "JAX_NUM_CPU_DEVICES": "1"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, env=environment | variables, text=True, **pipes))
            stack.callback(process.kill)
            return process

        start.inside = inside
        yield start

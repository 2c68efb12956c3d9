"""Run a measurement as a fresh process, and make the environments that peers run in."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
ONEIRO = str(Path(sys.executable).with_name("oneiro"))


class Process(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run(*command: str, cache: str | None = None) -> Process:
    environment = os.environ | ({"XDG_CACHE_HOME": cache} if cache else {})
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=log, cwd=scratch, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), log.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode()}")
        return Process(seconds, usage.ru_maxrss * 1024 / 1e6, output.read())


def peer_python(folder: Path, requirements: str) -> str:
    python = str(folder.absolute() / "bin" / "python")
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / requirements], check=True)
    return python

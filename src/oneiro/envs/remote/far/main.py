"""What every child process runs first. It splits into a server and a keeper, which outlasts all that the server starts.

The keeper is the original process because in a container nothing else could end that one.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import select
import shutil
import signal
import sys
import time
import types
from pathlib import Path
from typing import NoReturn

READY = b"oneiro is listening\n"
SECONDS_TO_CLOSE = 2.0
_SCRATCH = "ONEIRO_SCRATCH"
_SIGNAL_ON_PARENTS_DEATH, _ADOPT_ORPHANS = 1, 36


def main(entry: str, sources: dict[str, str], path: list[str] | None) -> None:
    """Call `entry` with a `Channel`'s `read` and `write`. `sources` are modules, in the order of import."""
    # A cluster sends SIGTERM to every process of a job; the parent still needs us for its checkpoint.
    signal.signal(signal.SIGTERM, lambda *_: None)
    _prctl(_ADOPT_ORPHANS, 1)
    # Within a worker's own, if there is one, since the worker's keeper may end this one.
    scratch = Path(os.environ.get(_SCRATCH) or os.environ.get("TMPDIR") or "/tmp", f"oneiro-{os.urandom(8).hex()}")
    os.environ[_SCRATCH] = str(scratch)
    server = os.fork()
    if server:
        _keep(server, scratch)
    _prctl(_SIGNAL_ON_PARENTS_DEATH, signal.SIGKILL)
    os.setpgid(0, 0)
    inlet, outlet = _take_streams()
    sys.path[:] = path or sys.path
    for name, source in sources.items():
        sys.modules[name] = types.ModuleType(name)
        exec(compile(source, name, "exec", dont_inherit=True), vars(sys.modules[name]))
    _write(outlet, READY)
    module, _, function = entry.partition(":")
    with contextlib.suppress(EOFError, ConnectionError):
        getattr(importlib.import_module(module), function)(
            functools.partial(os.read, inlet), functools.partial(_write, outlet)
        )


def _write(stream: int, data: bytes) -> None:
    written = os.write(stream, data)
    while written < len(data):
        written += os.write(stream, memoryview(data)[written:])


def _take_streams() -> tuple[int, int]:
    """Move the channel off standard input and output, so that a simulator's prints go to standard error."""
    streams = os.dup(0), os.dup(1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    if os.path.sameopenfile(1, 2):  # Some versions of xvfb-run join the two.
        os.dup2(nowhere, 2)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)
    return streams


def _keep(server: int, scratch: Path) -> NoReturn:
    """Wait until the server ends or the parent hangs up, clear up after it, and exit as a shell would."""
    status = _watch(server)
    with contextlib.suppress(OSError):
        os.killpg(server, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:  # Each one that dies leaves its own children to us, whatever session they are in.
            for child in _children():
                os.kill(child, signal.SIGKILL)
            os.wait()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))


def _watch(server: int) -> int:
    alarm, ring = os.pipe()
    os.set_blocking(ring, False)
    signal.set_wakeup_fd(ring)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    events = select.poll()
    events.register(alarm, select.POLLIN)
    events.register(0, select.POLLHUP)
    deadline = None
    while deadline is None or time.monotonic() < deadline:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == server:
            return status
        for stream, _ in events.poll(0 if pid else deadline and 100):
            if stream == alarm:
                os.read(alarm, 64)
            else:
                events.unregister(0)
                deadline = time.monotonic() + SECONDS_TO_CLOSE
    os.kill(server, signal.SIGKILL)
    return os.waitpid(server, 0)[1]


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))

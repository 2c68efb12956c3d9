"""A Python process that is spoken to over its standard input and output, so that any command may stand for it."""

import contextlib
import importlib.util
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from oneiro.core.errors import OneiroError, TrainingError
from oneiro.envs.remote.far import channel, main, serving

SECONDS_TO_START = 120.0
# The working folder, which `-c` puts on the path, may be a stranger's run.
_BOOT = (
    "import sys; sys.path[:] = filter(None, sys.path); import json; "
    "job = json.loads(sys.stdin.readline()); exec(job.pop('main')); main(**job)"
)


@dataclass(frozen=True)
class Interpreter:
    """A Python that the user names in an environment variable, or else this one. A run's files never choose it."""

    variable: str | None = None
    needs: str = "the simulator"

    @property
    def command(self) -> list[str]:
        """Empty for this interpreter."""
        text = os.environ.get(self.variable, "") if self.variable else ""
        try:
            return [os.path.expanduser(word) for word in shlex.split(text)]  # noqa: PTH111
        except ValueError as error:
            raise OneiroError(f"{self.variable} cannot be read as a command: {error}", self.fix) from None

    @property
    def fix(self) -> str:
        if not self.variable:
            return f"install {self.needs}"
        return f"set {self.variable} to a Python that has {self.needs}; see docs/other-interpreters.md"


def source_of(module: str) -> str:
    """Return a module's text without running it, since what it imports may be missing here."""
    spec: Any = importlib.util.find_spec(module)
    if spec is None:
        raise OneiroError(f"there is no module {module}", "name the adapter as module:callable")
    return spec.loader.get_source(module)


class Child:
    """Runs the function `entry`. Its death or silence is a `TrainingError`, and nothing that it starts outlives it."""

    def __init__(self, name: str, entry: str, interpreter: Interpreter, *, if_hung: str, if_dead: str = "") -> None:
        self._name, self._interpreter, self._if_hung, self._if_dead = name, interpreter, if_hung, if_dead
        command = interpreter.command
        self._socket, theirs = socket.socketpair()
        try:
            # Its own session keeps Ctrl-C from it, so that it lives until the checkpoint is written.
            self._process = subprocess.Popen(
                [*(command or [sys.executable]), "-c", _BOOT],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                start_new_session=True,
                env={"OPENBLAS_NUM_THREADS": "1"} | os.environ,
            )
        except OSError as error:
            self._socket.close()
            raise OneiroError(f"cannot start {error.filename or name}: {error.strerror}", interpreter.fix) from None
        finally:
            theirs.close()
        self._channel = channel.Channel(self._socket.recv, self._socket.sendall)
        sources = {module.__name__: source_of(module.__name__) for module in (channel, serving) if command}
        path = None if command else [str(folder) for folder in sys.path]
        self._job = {"main": source_of(main.__name__), "entry": entry, "sources": sources, "path": path}

    def greet(self, timeout: float) -> None:
        """Send the program and wait until it listens, past any banner. The time allowed stays long until `allow`."""
        self._socket.settimeout(max(timeout, SECONDS_TO_START))
        try:
            self._reporting(self._boot)
        except TrainingError as error:
            if not self._interpreter.command:
                raise
            cause = str(error).partition("\n")[0]
            raise OneiroError(
                f"{self._interpreter.variable} did not start Python 3.7 or newer with NumPy: {cause}",
                f"it must pass on standard input, as `docker run -i` does; {self._interpreter.fix}",
            ) from None

    def allow(self, timeout: float | None) -> None:
        """Set the seconds that each message may take from now on."""
        self._socket.settimeout(timeout)

    def send(self, value: Any) -> None:
        self._reporting(self._channel.send, value)

    def receive(self) -> Any:
        return self._reporting(self._channel.receive)

    def hang_up(self) -> None:
        """Tell the child to close its environments, without waiting for it."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def end(self) -> int:
        """Hang up, and return the exit status once the child and all that it started have gone."""
        self.hang_up()
        if self._process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(3 * main.SECONDS_TO_CLOSE)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()

    def _boot(self) -> None:
        self._socket.sendall(json.dumps(self._job).encode() + b"\n")
        with self._socket.makefile("rb") as lines:
            if not any(line.endswith(main.READY) for line in lines):
                raise EOFError

    def _reporting(self, talk: Callable[..., Any], *args: Any) -> Any:
        if self._process.returncode is not None:
            raise TrainingError(f"{self._name} has ended")
        try:
            return talk(*args)
        except TimeoutError:
            waited = self._socket.gettimeout()
            self.end()
            raise TrainingError(f"{self._name} hung: it gave no answer in {waited:g} s", self._if_hung) from None
        except (EOFError, ConnectionError):
            raise TrainingError(f"{self._name} died with {_how(self.end())}", self._if_dead) from None
        except KeyboardInterrupt:  # The answer that is still due would be taken for the next one.
            self.end()
            raise


def _how(status: int) -> str:
    try:
        return f"signal {signal.Signals(-status if status < 0 else status - 128).name}"
    except ValueError:
        return f"exit status {status}"

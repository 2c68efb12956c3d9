"""Lanes spread over worker processes. Each is a fresh interpreter, since JAX does not survive a fork."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from oneiro.core.errors import OneiroError, TrainingError
from oneiro.core.spaces import from_json
from oneiro.core.step import Action
from oneiro.envs import wire
from oneiro.envs.backend import Outcome
from oneiro.envs.codec import Codec
from oneiro.envs.faults import HUNG_FIX, LaneError
from oneiro.envs.settings import EnvSettings

_SECONDS_TO_START = 120.0
_SECONDS_TO_CLOSE = 2.0


class Workers:
    """A `Backend`."""

    def __init__(self, factory: Callable[[], Any], settings: EnvSettings, lanes: int) -> None:
        self.lanes = lanes
        try:
            # Python has no other way to hand a function to a child. Nothing pickled comes back or is stored.
            job = cloudpickle.dumps((factory, settings))
        except Exception as error:
            raise OneiroError(
                f"the environment cannot be sent to a worker: {error}",
                "create its resources inside the callable, or set env.workers=0",
            ) from error
        shares = np.array_split(np.arange(lanes), min(settings.workers, lanes))
        self._timeout = settings.worker_timeout
        self._workers: list[_Worker] = []
        try:
            self._workers.extend(_Worker(slice(int(share[0]), int(share[-1]) + 1)) for share in shares)
            for worker in self._workers:
                worker.send(job)
            ready = [worker.receive(max(self._timeout, _SECONDS_TO_START))[0] for worker in self._workers]
            self.codec = Codec(from_json(ready[0]["obs"]), from_json(ready[0]["action"]), settings)
        except BaseException:
            self.close()
            raise

    def advance(self, commands: list[int], action: Action) -> Outcome:
        for worker in self._workers:
            share = {key: value[worker.lanes] for key, value in action.items()}
            worker.send(wire.pack({"commands": commands[worker.lanes]}, share))
        parts = [worker.receive(self._timeout)[1] for worker in self._workers]
        return wire.to_outcome({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})

    def close(self) -> None:
        for worker in self._workers:
            worker.connection.close()
        for worker in self._workers:
            worker.end()


class _Worker:
    def __init__(self, lanes: slice) -> None:
        self.lanes = lanes
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = [str(theirs.fileno()), str(lanes.stop - lanes.start), json.dumps(sys.path, default=str)]
            # Its own session keeps Ctrl-C from it, so that it lives until the checkpoint is written.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "oneiro.envs.worker_main", *arguments],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env={"OPENBLAS_NUM_THREADS": "1"} | os.environ,
            )
        self.connection = Connection(ours.detach())

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports a dead worker.
            self.connection.send_bytes(message)

    def receive(self, timeout: float) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        name = f"the worker for lanes {self.lanes.start} to {self.lanes.stop - 1}"
        if not self.connection.poll(timeout):
            raise TrainingError(f"{name} hung: it gave no answer in {timeout:g} s", HUNG_FIX)
        try:
            header, arrays = wire.unpack(self.connection.recv_bytes())
        except (EOFError, ConnectionError):
            status = self.end()
            how = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
            raise TrainingError(f"{name} died with {how}", "set env.workers=0 to see it fail here") from None
        if "refusal" in header:
            raise OneiroError(header["refusal"])
        if "lane" in header:
            raise LaneError(self.lanes.start + header["lane"], header["problem"], header["fix"])
        return header, arrays

    def end(self) -> int:
        """Wait briefly for the worker to close its environments, then end it and all that it started."""
        if self._process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_CLOSE)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
        return self._process.returncode

"""A pool of worker processes on this machine, each with its own cores and GPUs."""

import contextlib
import gc
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Callable
from typing import Any

from oneiro.core.errors import Interrupted, OneiroError, TrainingError, warn
from oneiro.envs.remote.child import Child, Interpreter
from oneiro.envs.remote.far.channel import Channel
from oneiro.runs.signals import stop_requests
from oneiro.sweeps.jobs import Job, device_variables, perform
from oneiro.sweeps.request import Options, Request


class LocalPool:
    """Workers are started when first needed and kept, since importing JAX takes as long as a short trial."""

    def __init__(self, request: Request) -> None:
        options = request.options
        shares = share_machine(options, _cores(), _gpus() if options.gpus else [])
        self._workers = [_Worker(cores, device_variables(request) | variables) for cores, variables in shares]
        self.width, self._retries = len(self._workers), options.retries
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in reversed(self._workers):
            self._idle.put(worker)

    def run(self, job: Job, *, evaluating: bool = False) -> dict[str, Any]:
        worker = self._idle.get()
        try:
            for _ in range(self._retries):
                try:
                    return worker.run(job)
                except TrainingError as death:
                    warn(f"{death}; a new one goes on from the latest checkpoint")
            return worker.run(job)
        finally:
            self._idle.put(worker)

    def interrupt(self) -> None:
        for worker in self._workers:
            worker.interrupt()

    def close(self) -> None:
        children = [child for worker in self._workers if (child := worker.dismiss())]
        for child in children:
            child.end()


def share_machine(options: Options, cores: list[int], gpus: list[str]) -> list[tuple[list[int], dict[str, str]]]:
    """Return each worker's cores and environment variables."""
    fitting = [len(cores) // options.cpus] if options.cpus else []
    fitting += [int(len(gpus) * (int(1 / options.gpus) or 1) // max(options.gpus, 1))] if options.gpus else []
    count = options.workers or min(fitting, default=1)
    if max(count, 1) > min(fitting, default=count):
        owned = f"{len(cores)} cores" + f" and {len(gpus)} GPUs" * bool(options.gpus)
        raise OneiroError(
            f"with {owned}, this machine has room for {min(fitting)} such workers",
            "lower --workers, --cpus or --gpus, or use a cluster with --ray",
        )
    cores_each, gpus_each = options.cpus or max(len(cores) // count, 1), max(int(options.gpus or 1), 1)
    shares = []
    for index in range(count):
        variables = {}
        if options.gpus:
            own = [gpus[(index * gpus_each + offset) % len(gpus)] for offset in range(gpus_each)]
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(own)
        elif count > 1:
            variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        shares.append(([cores[(index * cores_each + offset) % len(cores)] for offset in range(cores_each)], variables))
    return shares


def _cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def _gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name]
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True).split()
    return []


class _Worker:
    def __init__(self, cores: list[int], variables: dict[str, str]) -> None:
        self._share = (cores, variables)
        self._child: Child | None = None
        self._pid: int | None = None
        self._lock, self._is_stopped = threading.Lock(), False

    def run(self, job: Job) -> dict[str, Any]:
        try:
            child = self._started()
            child.send(job)
            answer, was_signalled = child.receive()
            if was_signalled and not self._is_stopped:
                child.end()
                raise TrainingError("a worker was told to stop")
            return answer
        except (TrainingError, OSError, ValueError) as error:  # The last two come of a socket that was just closed.
            with self._lock:
                self._child = self._pid = None
            raise (Interrupted() if self._is_stopped else TrainingError(str(error))) from None

    def interrupt(self) -> None:
        with self._lock, contextlib.suppress(ProcessLookupError):
            self._is_stopped = True
            if self._pid:
                os.kill(self._pid, signal.SIGTERM)

    def dismiss(self) -> Child | None:
        with self._lock:
            self._is_stopped, self._pid = True, None
            if self._child:
                self._child.hang_up()
            return self._child

    def _started(self) -> Child:
        with self._lock:
            if self._is_stopped:
                raise Interrupted
            if self._child:
                return self._child
            child = self._child = Child("a worker", f"{__name__}:serve", Interpreter(), if_hung="")
        child.greet(0)
        child.send(self._share)
        pid = child.receive()
        child.allow(None)
        with self._lock:
            if self._is_stopped:
                raise Interrupted
            self._pid = pid
        return child


def serve(read: Callable[[int], bytes], write: Callable[[bytes], None]) -> None:
    """What a worker runs. It takes its share of the machine before JAX can look."""

    channel = Channel(read, write)
    cores, variables = channel.receive()
    os.environ.update(variables)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    gc.set_threshold(50_000)  # As in the command, and for the same gain.
    with stop_requests() as stop, contextlib.suppress(EOFError, ConnectionError):
        channel.send(os.getpid())
        while True:
            channel.send([perform(channel.receive(), stop), stop.is_set()])
    gc.freeze()

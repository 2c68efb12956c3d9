"""What a run takes of its machine. It is kept apart from `metrics.jsonl`, which a resume must repeat exactly."""

import contextlib
import json
import math
import time
from pathlib import Path

import jax
import psutil

from oneiro.runs.logs.follower import SYSTEM

_SECONDS_BETWEEN_ROWS = 5


class SystemLog:
    def __init__(self, run: Path) -> None:
        self._path, self._process = run / SYSTEM, psutil.Process()
        self._due = -math.inf
        self._clock, self._cpu = time.monotonic(), self._usage()[0]

    def measure(self, step: int) -> None:
        """Append a row if one is due. A full disk is the trainer's to report."""
        if (now := time.monotonic()) < self._due:
            return
        cpu, resident = self._usage()
        used = sum(seconds - self._cpu.get(pid, 0) for pid, seconds in cpu.items())
        row = {
            "step": step,
            "system/cpu_cores": used / max(now - self._clock, 1e-3),
            "system/memory_gigabytes": resident / 1e9,
            "system/machine_memory_share": psutil.virtual_memory().percent / 100,
        }
        self._clock, self._cpu, self._due = now, cpu, now + _SECONDS_BETWEEN_ROWS
        with contextlib.suppress(OSError), self._path.open("a") as file:
            file.write(json.dumps(row | _accelerators()) + "\n")

    def _usage(self) -> tuple[dict[int, float], int]:
        """Return the CPU seconds of this process and of each that it started, and their resident bytes."""
        cpu, resident = {}, 0
        with contextlib.suppress(psutil.Error, OSError):
            for process in (self._process, *self._process.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    cpu[process.pid] = sum(process.cpu_times()[:2])
                    resident += process.memory_info().rss
        return cpu, resident


def _accelerators() -> dict[str, float]:
    names = {"bytes_in_use": "gigabytes", "peak_bytes_in_use": "peak_gigabytes"}
    return {
        f"system/device{index}_{names[key]}": value / 1e9
        for index, device in enumerate(jax.local_devices())
        for key, value in (device.memory_stats() or {}).items()
        if key in names
    }

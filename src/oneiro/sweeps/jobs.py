"""What a worker is asked, and the pools that carry it there. Jobs and answers are plain data."""

import threading
import warnings
from importlib import import_module
from typing import Any, Protocol

from oneiro.core.errors import OneiroError, OneiroWarning, describe
from oneiro.runs.sheets import flatten
from oneiro.sweeps.request import Request

Job = dict[str, Any]
"""`do` names one of `_TASKS`, and the rest are its arguments."""

_TASKS = {"describe": "vetting", "rehearse": "vetting", "train": "work"}
_MOST_CPU_DEVICES = 1024


class Pool(Protocol):
    width: int
    """How many jobs may be under way at once."""

    def run(self, job: Job, *, evaluating: bool = False) -> dict[str, Any]:
        """Wait for what `perform` returns, repeating the job if its worker dies. Any thread may call this.

        It raises `TrainingError` when the retries are spent, and `Interrupted` for a job that was stopped.
        """

    def interrupt(self) -> None:
        """Have every job save and return, and start no more."""

    def close(self) -> None:
        """End every job at once."""


def perform(job: Job, stop: threading.Event) -> dict[str, Any]:
    """Return a job's `result` or its `error`, and its `warnings`."""
    arguments = dict(job)
    task = arguments.pop("do")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", OneiroWarning)
        try:
            answer = {"result": getattr(import_module(f"oneiro.sweeps.{_TASKS[task]}"), task)(stop=stop, **arguments)}
        except Exception as error:
            answer = {"error": explained(error)}
    return answer | {"warnings": list(dict.fromkeys(str(warning.message) for warning in caught))}


def explained(error: BaseException) -> str:
    return str(error) if isinstance(error, OneiroError) else f"unexpected {describe(error)}"


def device_variables(request: Request) -> dict[str, str]:
    """Return what JAX must be told before it starts in a worker that will serve many trials."""
    gpus, key = request.options.gpus or 1, "trainer.devices"
    axis = (request.grid | request.drawn).get(key, [])
    counts = [flatten(values).get(key) for values in (request.recipe.values, request.fixed)]
    counts += axis if isinstance(axis, list) else [axis.high]
    devices = max((count for count in counts if isinstance(count, int) and count <= _MOST_CPU_DEVICES), default=1)
    split = {"JAX_NUM_CPU_DEVICES": str(devices)} if devices > 1 else {}
    return split | ({"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{0.75 * gpus:.3f}"} if gpus < 1 else {})

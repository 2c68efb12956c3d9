"""Make one adapter and answer a `RemoteEnv`'s calls to it."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Sequence  # noqa: UP035

from oneiro.envs.remote.far.channel import Channel


class InputError(Exception):
    """Arrives as a `OneiroError` with the same text: a line for the cause, then the fix."""

    exit_status = 2


def box(low: float | str, high: float | str, shape: Sequence[int], dtype: str = "float32") -> dict[str, Any]:
    """Describe a space as `core.spaces.to_json` would."""
    return {"type": "Box", "low": low, "high": high, "shape": list(shape), "dtype": dtype}


def discrete(count: int) -> dict[str, Any]:
    return {"type": "Discrete", "n": count, "start": 0, "dtype": "int64"}


def parts(named: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Dict", "parts": list(named.items())}


def scratch_folder() -> str:
    """Return a folder that is deleted when this process has ended, however it does."""
    folder = Path(os.environ["ONEIRO_SCRATCH"])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(folder)


def serve(read: Callable[[int], bytes], write: Callable[[bytes], None]) -> None:
    channel = Channel(read, write)
    name, source, kwargs = channel.receive()
    try:
        adapter = _find(name, source)(**kwargs)
    except Exception as error:
        channel.send(_failure(error))
        return
    try:
        channel.send({"value": None})
        while True:
            name, args, kwargs = channel.receive()
            try:
                member = getattr(adapter, name)
                channel.send({"value": member(*args, **kwargs) if callable(member) else member})
            except Exception as error:
                channel.send(_failure(error))
    finally:
        adapter.close()


def _find(name: str, source: str | None) -> Any:
    module, _, member = name.partition(":")
    if source is not None:
        sys.modules[module] = type(sys)(module)
        exec(compile(source, module, "exec", dont_inherit=True), vars(sys.modules[module]))
    return getattr(importlib.import_module(module), member)


def _failure(error: Exception) -> dict[str, Any]:
    if hasattr(error, "exit_status"):
        return {"refusal": str(error), "exit_status": error.exit_status}
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
    return {"exception": text, "missing": isinstance(error, ImportError)}

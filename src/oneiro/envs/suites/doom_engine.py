"""Drive ViZDoom's engine, which is another process, without ever waiting for it in vain."""

import contextlib
import queue
import shlex
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from oneiro.core.errors import TrainingError

PATIENCE = 60
"""Seconds that a living engine may take over one call."""


class Engine:
    """Calls are made by a thread that can be given up: ViZDoom blocks for ever on a lock that a dying engine held.

    The engine runs under `doom_guard.py`, in a folder that exists exactly as long as it does.
    """

    def __init__(self, game: Any, executable: str) -> None:
        self._game = game
        self._folder = Path(tempfile.mkdtemp(prefix="oneiro-doom-"))
        guard = [sys.executable, "-IS", str(Path(__file__).with_name("doom_guard.py")), str(self._folder), executable]
        script = self._folder / "vizdoom"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(guard)} "$@"\n')
        script.chmod(0o700)
        game.set_vizdoom_path(str(script))
        self._calls: queue.SimpleQueue = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(self._calls,), daemon=True).start()
        self._end = weakref.finalize(self, _end, self._calls, self._folder)

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        if not self._end.alive:
            raise TrainingError("ViZDoom's engine has ended", "make the environment again")
        answers: queue.SimpleQueue = queue.SimpleQueue()
        self._calls.put((method, arguments, answers))
        for _ in range(PATIENCE):
            try:
                answer = answers.get(timeout=1)
            except queue.Empty:
                if self._folder.exists():
                    continue
                answer = ChildProcessError("its process has gone")
            if isinstance(answer, Exception):
                self._end()
                raise TrainingError(f"ViZDoom's engine died: {answer}", "if it was killed for memory, use fewer lanes")
            return answer
        self._end()
        raise TrainingError(f"ViZDoom's engine hung: it gave no answer in {PATIENCE} s", "check the scenario's script")

    def close(self) -> None:
        with contextlib.suppress(TrainingError):
            self.call(self._game.close)
        self._end()


def _serve(calls: queue.SimpleQueue) -> None:
    for method, arguments, answers in iter(calls.get, None):
        try:
            answers.put(method(*arguments))
        except Exception as error:
            answers.put(error)


def _end(calls: queue.SimpleQueue, folder: Path) -> None:
    calls.put(None)
    shutil.rmtree(folder, ignore_errors=True)

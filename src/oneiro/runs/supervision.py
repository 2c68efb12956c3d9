"""What a sweep may ask of a run: when to stop or pause, and with whom to advance."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from oneiro.core.interfaces import Metrics, PyTree, Stage
from oneiro.envs.sources import Tally
from oneiro.runs.rig import Rig


class Seat(Protocol):
    """Holds a run's state while it trains."""

    together: int
    """How many runs share its compiled program."""

    @property
    def state(self) -> PyTree:
        """Read this before the source's position or replay, which it brings up to date."""

    def advance(self, stage: Stage, progress: float) -> tuple[Metrics, Tally]: ...

    def leave(self) -> None:
        """Say that no more advances will come."""


class Alone:
    together = 1

    def __init__(self, rig: Rig, state: PyTree) -> None:
        self._source, self.state = rig.source, state

    def advance(self, stage: Stage, progress: float) -> tuple[Metrics, Tally]:
        self.state, metrics, tally = self._source.run(stage.advance, self.state, progress)
        return metrics, tally

    def leave(self) -> None:
        pass


@dataclass(frozen=True)
class Supervision:
    stop: threading.Event | None = None
    """Interrupts the run, in place of the process's signals."""
    pause_at: float | None = None
    """Return without evidence once this share of the budget is used, or training has ended."""
    scored: bool = False
    """Write the best periodic evaluation, counting one of the latest state, into run.json as `score`."""
    seat: Callable[[Rig, PyTree], Seat] = Alone


UNSUPERVISED = Supervision()

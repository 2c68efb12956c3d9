"""What callbacks see, and the callback that shows it on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import rich.console
import rich.progress

_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True)
class Progress:
    """A run's state after one advance of its algorithm."""

    run: Path
    steps: int
    episodes: int
    seconds: float
    """Spent training, over all resumes."""
    fraction: float
    """How much of the budget is used, from 0 to 1."""
    stage: str
    mean_return: float | None
    """Of recent training episodes; None until one has ended."""
    metrics: dict[str, float]
    """This advance's metrics, and the evaluation's if one followed it."""


Callback: TypeAlias = Callable[[Progress], bool | None]
"""Called after every advance. Returning True ends training there, with a checkpoint and evidence."""


class _Pace:
    """Measures from the first advance on, which leaves compiling out."""

    def __init__(self) -> None:
        self._start: Progress | None = None

    def describe(self, now: Progress) -> str:
        start = self._start = self._start or now
        parts = [f"{now.steps:,} steps"]
        if now.mean_return is not None:
            parts.append(f"return {now.mean_return:.4g}")
        elif "loss/total" in now.metrics:
            parts.append(f"loss {now.metrics['loss/total']:.4g}")
        if (seconds := now.seconds - start.seconds) > 0 and now.fraction > start.fraction:
            left = round(seconds * (1 - now.fraction) / (now.fraction - start.fraction))
            parts += [
                f"{(now.steps - start.steps) / seconds:,.0f} steps/s",
                f"{left // 60}:{left % 60:02d} left",
            ]
        return "  ".join(parts)


@contextlib.contextmanager
def show_progress(run: Path) -> Iterator[Callback]:
    """Yield a callback that draws a bar on a terminal, and elsewhere prints a line now and then."""
    print(f"training in {run}", file=sys.stderr, flush=True)
    with _bar() if sys.stderr.isatty() else contextlib.nullcontext(_Lines()) as show:
        yield show


@contextlib.contextmanager
def _bar() -> Iterator[Callback]:
    columns = (
        rich.progress.SpinnerColumn(),
        rich.progress.BarColumn(bar_width=16),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
    )
    pace = _Pace()
    with rich.progress.Progress(*columns, console=rich.console.Console(stderr=True)) as bar:
        task = bar.add_task("compiling", total=1)
        yield lambda now: bar.update(task, completed=now.fraction, description=pace.describe(now))


class _Lines:
    def __init__(self) -> None:
        self._pace = _Pace()
        self._shown: Progress | None = None

    def __call__(self, now: Progress) -> None:
        shown = self._shown
        new_tenth = shown is None or int(now.fraction * 10) > int(shown.fraction * 10)
        if new_tenth or (shown and now.seconds - shown.seconds >= _SECONDS_BETWEEN_LINES):
            print(f"{now.fraction:4.0%}  {self._pace.describe(now)}", file=sys.stderr, flush=True)
            self._shown = now

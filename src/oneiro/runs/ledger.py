"""The trainer's own memory. Every checkpoint holds a copy, so a resume goes on counting where it was."""

from dataclasses import dataclass, field
from typing import Any

from oneiro.envs.sources import Tally


@dataclass
class Window:
    """Sums since the last row of metrics."""

    advances: int = 0
    episodes: int = 0
    returns: float = 0.0
    lengths: float = 0.0
    metrics: dict[str, tuple[float, int]] = field(default_factory=dict)
    evaluation: dict[str, float] = field(default_factory=dict)

    def add(self, tally: Tally, metrics: dict[str, float]) -> None:
        self.advances += 1
        self.episodes += int(tally.episodes)
        self.returns += float(tally.returns)
        self.lengths += float(tally.lengths)
        for name, value in metrics.items():
            total, count = self.metrics.get(name, (0.0, 0))
            self.metrics[name] = (total + value, count + 1)
        for name, value in tally.totals.items() if tally.episodes else ():
            total, count = self.metrics.get(name, (0.0, 0))
            self.metrics[name] = (total + float(value), count + int(tally.episodes))

    def means(self) -> dict[str, Any]:
        means = {name: total / count for name, (total, count) in sorted(self.metrics.items())}
        if self.episodes:
            means = {
                "episode/return": self.returns / self.episodes,
                "episode/length": self.lengths / self.episodes,
            } | means
        return means | self.evaluation


@dataclass
class Ledger:
    horizon_steps: int | None
    horizon_seconds: float | None
    """Used only where the run began with a wall-clock budget alone."""
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    advance_rows: int = 0
    """The most steps that the latest advance could have made."""
    window: Window = field(default_factory=Window)
    logged_step: int = 0
    logged_seconds: float = 0.0
    logged_bytes: int = 0
    evaluated_step: int = 0
    best_step: int | None = None
    best_score: float | None = None
    evaluations_since_gain: int = 0
    goal_met: bool = False
    horizon_episodes: int | None = None
    """Used where the run began with a budget of episodes and none of steps."""
    suite_log: dict[str, Any] = field(default_factory=dict)
    """The memory of a suite's own `training_log`."""
    stage_ends: dict[str, int] = field(default_factory=dict)
    """The step at which each stage that trains a part of its own ended. Those checkpoints are kept."""

    def end_stage(self, name: str) -> None:
        """Forget the best checkpoint too, since it lacks all that the next stage learns."""
        self.stage_ends = self.stage_ends | {name: self.steps}
        self.best_step, self.best_score, self.evaluations_since_gain = None, None, 0

    def progress_after(self, spent: int) -> float:
        """How much has passed of the horizon that `spent` steps leave. It goes above 1 in an extended run."""
        if self.horizon_steps:
            return (self.steps - spent) / max(1, self.horizon_steps - spent)
        if self.horizon_episodes:
            return self.episodes / self.horizon_episodes
        return self.seconds / (self.horizon_seconds or 1)

    def due(self, every: int | None, since: int) -> bool:
        """Whether a multiple of `every` has been reached since step `since`."""
        return every is not None and self.steps // every > since // every

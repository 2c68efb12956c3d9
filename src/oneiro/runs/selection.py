"""The periodic evaluation that chooses a run's best checkpoint."""

import threading
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from oneiro.core.abilities import loss_ranks_checkpoints
from oneiro.core.interfaces import PyTree, Setup
from oneiro.data.recordings import Recordings
from oneiro.envs import seeds
from oneiro.envs.collection import Collector
from oneiro.envs.tasks.settings import Task
from oneiro.runs.evaluation import play, warn_of_cuts
from oneiro.runs.goal import SUCCESS_METRICS
from oneiro.runs.held_out import validation_metrics
from oneiro.runs.recipe import Recipe


class Verdict(NamedTuple):
    score: float
    """The goal's ranking metric where there is an environment, or else the held-out loss, negated. If that
    ranks nothing, all score alike, and the later checkpoint is preferred."""
    metrics: dict[str, float]
    passed: bool


@dataclass(frozen=True)
class Selector:
    recipe: Recipe
    setup: Setup
    evaluator: Collector | None
    held: Recordings | None

    def __call__(self, state: PyTree, stop: threading.Event, *, is_first: bool = False) -> Verdict:
        learner: Any = self.recipe.learner
        measured = validation_metrics(learner, state, self.setup, self.held) if self.held else {}
        metrics = {f"validation/{name}": value for name, value in measured.items()}
        if self.evaluator is None:
            return Verdict(-measured["loss"] if loss_ranks_checkpoints(learner) else 0, metrics, False)
        episodes = max(self.recipe.trainer.eval_episodes, len((self.recipe.protocol.task or Task()).levels))
        goal = replace(self.recipe.protocol, episodes=episodes, first_seed=seeds.SELECTION)
        report = play(self.evaluator, learner.policy(state, greedy=goal.actions == "greedy"), goal, stop)
        if is_first:
            warn_of_cuts(report)
        metrics |= {"eval/return": report.mean_return, "eval/length": report.mean_length}
        found = report.metrics
        metrics |= {f"eval/{name}": found[name] for name in (*SUCCESS_METRICS, *goal.signal_metrics) if name in found}
        return Verdict(found.get(goal.ranking, report.mean_return), metrics, bool(report.passed))

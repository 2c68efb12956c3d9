"""Turn trials into jobs for a pool, and its answers into the roster's records."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any, TypeVar

from oneiro.core.errors import Interrupted, OneiroError, TrainingError, warn
from oneiro.sweeps.jobs import Job, Pool
from oneiro.sweeps.manifest import Trial
from oneiro.sweeps.request import Request, Settings
from oneiro.sweeps.roster import Roster, cohorts

Item = TypeVar("Item")

_MOST_CHECKERS = 16


def each(work: Callable[[Item], Any], items: Iterable[Item], width: int) -> list[Any]:
    """Call `work` on `width` items at a time. After an error, those that have not begun are dropped."""
    with ThreadPoolExecutor(width) as threads:
        return list(threads.map(work, items))


class Dispatcher:
    def __init__(self, request: Request, roster: Roster, pool: Pool) -> None:
        self.request, self.roster, self.pool = request, roster, pool
        self._recipe = asdict(request.recipe)
        self._joins: dict[str, bool] = {}
        """For each kind of trial that has been rehearsed, whether its seeds can train together."""
        self._warned: set[str] = set()

    def check(self, planned: list[Settings]) -> list[dict[str, Any]]:
        """Raise the first mistake in any of these trials, or else return what `vetting.describe` does."""
        labelled = [(self.roster.label(settings), settings) for settings in planned]
        # Sharing the first check out also has the workers import JAX at the same time.
        size = -(-len(planned) // (1 if self._joins else min(self.pool.width, _MOST_CHECKERS)))
        parts = (labelled[start : start + size] for start in range(0, len(planned), size))
        jobs = ({"do": "describe", "recipe": self._recipe, "trials": part} for part in parts)
        found = [one for part in each(self._ask, jobs, self.pool.width) for one in part]
        kinds = {one["kind"]: trial for one, trial in zip(found, labelled, strict=True)}
        search = self.request.options.search

        def rehearse(kind: str) -> None:
            label, settings = kinds[kind]
            job = {"do": "rehearse", "recipe": self._recipe, "label": label, "settings": settings, "search": search}
            self._joins[kind] = self._ask(job)

        each(rehearse, [kind for kind in kinds if kind not in self._joins], self.pool.width)
        return found

    def enrol(self, planned: list[Settings], found: list[dict[str, Any]], candidate: int | None = None) -> list[Trial]:
        trials = [
            self.roster.enrol(*pair, candidate) for pair in zip(planned, (x["facts"] for x in found), strict=True)
        ]
        joining = [trial for trial, one in zip(trials, found, strict=True) if self._joins[one["kind"]]]
        self.roster.seat(joining, (self.request.options.workers or 1) if candidate is None else 1)
        self.roster.save()
        return trials

    def train(self, trials: list[Trial], pause_at: float | None = None, leg: int = 0) -> None:
        """Train whole cohorts to a share of their budget or to the end, where each has its score number `leg`."""
        waiting = [cohort for cohort in cohorts(trials) if any(trial.status == "planned" for trial in cohort)]
        each(lambda cohort: self._train(cohort, pause_at, leg), waiting, self.pool.width)

    def _train(self, cohort: list[Trial], pause_at: float | None, leg: int) -> None:
        apart = pause_at is None and self.request.options.eval_cpus is not None
        behind = [trial for trial in cohort if pause_at is None or len(trial.scores) <= leg]
        self._send(cohort, behind, 1.0 if apart else pause_at, leg)
        if apart:
            each(lambda trial: self._send([trial], [trial], None, None), cohort, len(cohort))

    def _send(self, cohort: list[Trial], chosen: list[Trial], pause_at: float | None, leg: int | None) -> None:
        """Without a `leg`, only the evidence is left."""
        places = {place: trial for place, trial in enumerate(cohort) if trial in chosen and trial.status == "planned"}
        if not places:
            return
        job = {
            "do": "train",
            "out": self.request.out,
            "recipe": self._recipe,
            "size": len(cohort),
            "trials": [(place, trial.name, trial.settings) for place, trial in places.items()],
            "pause_at": pause_at,
            "scored": leg is not None and self.request.options.search != "grid",
        }
        try:
            outcomes: Iterable[dict[str, Any]] = self._ask(job, evaluating=leg is None)
        except OneiroError as error:
            outcomes = itertools.repeat({"status": "failed", "error": str(error)}, len(places))
        interrupted = False
        for trial, outcome in zip(places.values(), outcomes, strict=True):
            if leg is not None and outcome.get("score") is not None:
                trial.scores[leg:] = [outcome["score"]]
            self.roster.record(trial, outcome)
            interrupted |= outcome["status"] == "interrupted"
        if interrupted:
            raise Interrupted

    def _ask(self, job: Job, *, evaluating: bool = False) -> Any:
        answer = self.pool.run(job, evaluating=evaluating)
        for message in answer["warnings"]:
            if message not in self._warned:
                self._warned.add(message)
                warn(message)
        if "error" in answer:
            raise (TrainingError if job["do"] == "train" else OneiroError)(answer["error"])
        return answer["result"]

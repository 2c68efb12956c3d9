"""Optuna chooses candidates and prunes them. A candidate trains in legs, since pausing changes nothing in a run."""

import statistics
import threading
from collections import defaultdict
from typing import Any

from oneiro.core.errors import OneiroError
from oneiro.core.extras import import_extra
from oneiro.sweeps.dispatch import Dispatcher, each
from oneiro.sweeps.manifest import Trial
from oneiro.sweeps.request import Settings
from oneiro.sweeps.space import Axis, Range

_BEFORE_PRUNING = 4
"""Candidates that must have finished before their median counts."""
_AT_ONCE = 4
"""Where the pool sets no limit. Candidates that start together cannot learn from each other."""


class Search:
    """The study lives in memory, and is built again from the manifest when a sweep goes on."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._optuna = optuna = import_extra("optuna", "optuna")
        self._dispatcher, self._roster, self._request = dispatcher, dispatcher.roster, dispatcher.request
        self._earlier: dict[int, list[Trial]] = defaultdict(list)
        for trial in self._roster.trials:
            self._earlier[trial.candidate or 0].append(trial)
        options, self._lock = self._request.options, threading.Lock()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # The same seed would draw the same candidates again.
        seed = (options.search_seed + 1_000_003 * len(self._earlier)) % 2**32
        self._study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=_BEFORE_PRUNING),
        )
        self._space = {key: self._distribution(axis) for key, axis in self._request.drawn.items()}
        self._numbers = sorted({*self._earlier, *range(options.trials or 0)})
        self._roster.total = len(self._numbers) * len(self._request.grid.get("seed", [None]))

    def run(self) -> None:
        ended = [number for number, trials in self._earlier.items() if all(x.status != "planned" for x in trials)]
        for number in ended:
            self._pursue(number)
        width = self._request.options.workers or min(self._dispatcher.pool.width, _AT_ONCE)
        each(self._pursue, [number for number in self._numbers if number not in ended], width)

    def _pursue(self, number: int) -> None:
        trials, states = self._earlier.get(number), self._optuna.trial.TrialState
        with self._lock:
            if trials:
                self._study.enqueue_trial({key: self._encoded(key, trials[0].settings[key]) for key in self._space})
            asked = self._study.ask(self._space)
        trials = trials or self._enrol(number, {key: self._decoded(key, x) for key, x in asked.params.items()})
        legs = self._request.options.pauses + 1
        for leg in range(legs):
            self._dispatcher.train(trials, (leg + 1) / legs if leg + 1 < legs else None, leg)
            if any(trial.status == "failed" or not trial.scores for trial in trials):
                self._dispatcher.train(trials, None, legs - 1)  # Its other seeds are still runs that were asked for.
                return self._tell(asked, state=states.FAIL)
            # A run that was finished by hand has fewer scores.
            score = statistics.fmean(trial.scores[: leg + 1][-1] for trial in trials)
            with self._lock:
                asked.report(score, leg)
                is_behind = leg + 1 < legs and asked.should_prune()
            is_latest = all(len(trial.scores) <= leg + 1 for trial in trials)
            if is_latest and any(x.status == "pruned" or (x.status == "planned" and is_behind) for x in trials):
                for trial in trials:
                    if trial.status == "planned":
                        self._roster.record(trial, {"status": "pruned"})
                return self._tell(asked, state=states.PRUNED)
        return self._tell(asked, score)

    def _enrol(self, number: int, candidate: Settings) -> list[Trial]:
        planned = list(self._request.crossed(candidate))
        try:
            found = self._dispatcher.check(planned)
        except OneiroError as error:  # Values that are each valid may not go together.
            trials = [self._roster.enrol(settings, {}, number) for settings in planned]
            for trial in trials:
                self._roster.record(trial, {"status": "failed", "error": str(error)})
            return trials
        return self._dispatcher.enrol(planned, found, number)

    def _tell(self, *arguments: Any, **named: Any) -> None:
        with self._lock:
            self._study.tell(*arguments, **named)

    def _distribution(self, axis: Axis) -> Any:
        kinds = self._optuna.distributions
        if not isinstance(axis, Range):
            return kinds.CategoricalDistribution(range(len(axis)))  # Optuna's own choices cannot be lists.
        return (kinds.IntDistribution if axis.is_whole else kinds.FloatDistribution)(axis.low, axis.high, log=axis.log)

    def _encoded(self, key: str, value: Any) -> Any:
        axis = self._request.drawn[key]
        return value if isinstance(axis, Range) else axis.index(value)

    def _decoded(self, key: str, value: Any) -> Any:
        axis = self._request.drawn[key]
        return axis.tidied(value) if isinstance(axis, Range) else axis[value]

import statistics
from pathlib import Path

import pytest

import oneiro
from oneiro import Interrupted, OneiroError, OneiroWarning
from oneiro.sweeps.manifest import Trial, read_manifest
from oneiro.sweeps.report import best_of
from tests.data.toys import counting, write
from tests.runs import toys
from tests.runs.outcome import outcome
from tests.sweeps.here import TOY, Here, request, sweep

pytest.importorskip("optuna")
BONUS = "env.kwargs.bonus"


def test_candidates_below_the_median_are_pruned_also_after_an_interruption():
    options = {"search": "optuna", "trials": 8, "pauses": 1}
    with pytest.raises(Interrupted):
        sweep(f"{TOY} {BONUS}=0..99", Here(most=7), **options)
    halfway = read_manifest(Path("sweep")).trials[-1]
    assert (halfway.status, halfway.steps, len(halfway.scores)) == ("planned", 20, 1)

    report = sweep(f"{TOY} {BONUS}=0..99", again := Here(), **options)
    assert again.names.count(halfway.name) == 1
    finished = []
    for trial in report.trials:
        score = 7 + trial.settings[BONUS]
        is_behind = len(finished) >= 4 and score < statistics.median(finished)
        assert (trial.status, trial.steps) == (("pruned", 20) if is_behind else ("finished", 40))
        finished += [] if is_behind else [score]
    assert 4 <= len(finished) < 8
    assert report.best["score"] == max(finished)
    assert sweep(f"{TOY} {BONUS}=0..99", Here(most=0), **options) == report

    # Neither pausing nor pruning changes a run.
    pruned = next(trial for trial in report.trials if trial.status == "pruned")
    env = {"id": toys.ECHO, "kwargs": {"bonus": pruned.settings[BONUS]}}
    alone = toys.train(env=env, steps=40, trainer={"eval_episodes": 1})
    assert outcome(oneiro.resume(f"sweep/{pruned.name}", quiet=True)) == outcome(alone)


def test_a_candidate_is_scored_over_its_seeds_and_may_fail():
    report = sweep(f"{TOY} seed=0,1 algo.fault=loss,null", search="optuna", trials=2, pauses=0)
    by_fault = {(trial.settings["algo.fault"], trial.seed): trial.status for trial in report.trials}
    assert by_fault == {("loss", 0): "failed", ("loss", 1): "failed", (None, 0): "finished", (None, 1): "finished"}
    assert (report.best["score"], len(report.best["trials"])) == (7, 2)


def test_the_best_stays_the_best_when_it_is_drawn_again_and_pruned():
    ends = [(2, "finished", [1, 9]), (4, "finished", [5, 6]), (2, "pruned", [1])]
    trials = [
        Trial(name=str(number), settings={"algo.lanes": lanes}, status=status, scores=scores, candidate=number)
        for number, (lanes, status, scores) in enumerate(ends)
    ]
    best = best_of(request("algo.lanes=2,4", search="optuna", trials=3), trials)
    assert best == {"settings": {"algo.lanes": 2}, "score": 9, "trials": ["0"]}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo.lanes=0..4", "lanes cannot be 0"),
        ("algo.lanes=1..4 trainer.eval_every=null", "needs periodic evaluations"),
    ],
)
def test_the_ends_of_ranges_are_checked_first(words, message):
    with pytest.raises(OneiroError, match=message):
        sweep(f"{TOY} {words}", Here(most=0), search="optuna", trials=2)
    assert not Path("sweep").exists()


@pytest.mark.long
def test_a_loss_that_ranks_nothing_chooses_no_candidate(monkeypatch):
    monkeypatch.setattr("oneiro.algorithms.bc.BC.loss_ranks_checkpoints", False, raising=False)
    write("data", [counting(number, 6) for number in range(20)])
    words = "data=data steps=2 algo.learning_rate=0.01..0.1"
    with pytest.raises(OneiroError, match="does not say which run is better"):
        sweep(words, Here(most=0), recipe="bc", search="optuna", trials=2)
    with pytest.warns(OneiroWarning, match="will name no best"):
        report = sweep(words, recipe="bc", search="random", trials=1)
    assert (report.counts["finished"], report.best) == (1, None)

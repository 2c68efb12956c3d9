import json
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import oneiro
from oneiro.runs.cohort import run_together
from oneiro.runs.supervision import Supervision
from oneiro.runs.training import continue_run, start_run
from oneiro.sweeps.manifest import read_manifest
from tests.runs.outcome import outcome
from tests.sweeps.here import Here, sweep

TOY = {
    "env": "compiled:CartPole-v1",
    "steps": 200,
    "algo": {"script": [1], "shares": [1, 1], "lanes": 4},
    "trainer": {"eval_every": None, "eval_episodes": 1},
}


def together(out, callbacks, stop=None):
    """Train or resume the seeds that `callbacks` has, each at its own place among 5."""

    def run(seed, seat):
        supervision, path = Supervision(stop or threading.Event(), seat=seat), f"{out}/{seed}"
        try:
            if out == "resumed" and stop is None:
                return continue_run(path, {}, callbacks[seed], True, supervision)
            return start_run("toy", TOY | {"seed": seed}, path, callbacks[seed], True, supervision)
        except (oneiro.Interrupted, ZeroDivisionError) as error:
            return error

    return run_together(5, {seed: partial(run, seed) for seed in callbacks})


def assert_alike(one, other, tolerance):
    one, other = outcome(one), outcome(other)
    assert one["latest"] == other["latest"]
    for rows in zip(one["metrics"], other["metrics"], strict=True):
        assert rows[0].pop("stage") == rows[1].pop("stage")
        assert rows[0] == pytest.approx(rows[1], rel=tolerance, abs=tolerance)
    for file in one["files"]:
        arrays = [safetensors.numpy.load(each["files"][file]) for each in (one, other)]
        for name in arrays[0]:
            np.testing.assert_allclose(*(each[name].astype(float) for each in arrays), tolerance, tolerance)


def test_seeds_together_equal_seeds_alone_and_do_not_depend_on_each_other():
    whole = together("whole", {0: (), 1: (), 4: ()})
    assert json.loads((whole[4].path / "run.json").read_text())["together"] == 5
    for seed in (1, 4):
        assert_alike(whole[seed], oneiro.train("toy", **TOY, seed=seed, quiet=True), 1e-4)

    stop = threading.Event()
    callbacks = {0: lambda now: 1 / (now.steps < 40), 1: lambda now: stop.set() if now.steps > 120 else None, 4: ()}
    ends = together("resumed", callbacks, stop)
    assert [type(end) for end in ends.values()] == [ZeroDivisionError, oneiro.Interrupted, oneiro.Interrupted]
    resumed = together("resumed", {0: (), 4: ()})  # They now stand in different stages.
    assert [outcome(resumed[seed]) == outcome(whole[seed]) for seed in (0, 4)] == [True, True]


def test_a_sweep_seats_only_seeds_that_can_train_together():
    def sizes(words, **options):
        with pytest.raises(oneiro.Interrupted):
            sweep(f"algo.script=[1] {words}", Here(most=0), out=(out := f"sweep-{words}-{len(options)}"), **options)
        cohorts = [trial.cohort for trial in read_manifest(Path(out)).trials]
        return [cohorts.count(name) for name in dict.fromkeys(cohorts) if name]

    assert sizes("env=compiled:CartPole-v1 seed=0..9") == [5, 5]
    assert sizes("env=compiled:CartPole-v1 seed=0..5", workers=3) == [2, 2, 2]
    assert sizes("env=compiled:CartPole-v1,CartPole-v1 seed=0..2 algo.lanes=2,4") == [3, 3]
    assert sizes("env=compiled:CartPole-v1 seed=0..2 minutes=1") == []


@pytest.mark.long
def test_seeds_with_a_replay_train_together_and_resume():
    words = "env=compiled:CartPole-v1 steps=1500 algo.hidden=[8] algo.capacity=4000 trainer.eval_episodes=2 seed=0,1"
    whole = sweep(words, pool := Here(), recipe="dqn")
    assert [job["size"] for job in pool.trained] == [2]
    alone = sweep(words, recipe="dqn", out="alone", together=1)
    assert_alike(whole.runs[1], alone.runs[1], 1e-3)
    legs = sweep(f"{words} description=a,b", recipe="dqn", out="legs", search="optuna", trials=1, pauses=1)
    assert outcome(legs.runs[1]) == outcome(whole.runs[1])

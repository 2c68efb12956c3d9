"""Go-Explore, and PPO with a curriculum or a novelty bonus, as a user runs them."""

import itertools

import numpy as np
import pytest

import oneiro
from oneiro.core.errors import OneiroWarning
from oneiro.runs.evidence import verify
from tests.envs.archive.locks import Lock, SavedLock
from tests.player.viewer import viewing
from tests.runs.outcome import outcome
from tests.runs.toys import stop_at

PPO = {"lanes": 8, "rollout_length": 64, "epochs": 4, "hidden": [], "learning_rate": 0.03, "discount": 0.9}
WIDE = {"lanes": 64, "rollout_length": 8, "curriculum_length": 8, "entropy_weight": 0.02}
SEARCH = {"explore_length": 10, "persistence": 0}
PRIZE_ONLY = {"events": {"end": {"signal": "terminated", "equals": 1}}, "rewards": {"env": {"when": "end"}}}


def train(name, kind=SavedLock, slip=0.0, **settings):
    """Random actions open this lock about once in 10**9 steps."""
    env = {"id": kind, "kwargs": {"length": 18, "slip": slip}, "time_limit": 60, "task": PRIZE_ONLY}
    return oneiro.train(name, **{"env": env, "quiet": True, "trainer": {"eval_every": None}} | settings)


def test_go_explore_finds_a_sequence_that_evaluates_verifies_and_acts():
    run = train("go-explore", steps=15_000, algo=SEARCH)
    assert run.mean_return == 11
    assert verify(run)[1] == []
    agent, length = run.agent(), run.evidence["episodes"][0]["length"]
    actions = [agent.act(0) for _ in range(length + 2)]
    assert actions[-20:] == [0, 1, 2] * 6 + [0, 0]
    with pytest.raises(oneiro.OneiroError, match="no critic"):
        agent.value(0)


def test_a_robustified_policy_survives_the_chance_that_breaks_the_sequence():
    assert train("go-explore", slip=0.2, steps=12_000, algo=SEARCH, out="plain").mean_return < 3
    algo = SEARCH | PPO | {"robustify": 0.7, "start_window": 8}
    run = train("go-explore", slip=0.2, steps=40_000, algo=algo, out="robust")
    starts = [row["robustify/start"] for row in run.metrics() if row["stage"] == "robustify"]
    assert starts == sorted(starts, reverse=True)
    assert starts[0] > 15 > starts[-1] == 0
    assert run.mean_return == 11


@pytest.mark.parametrize(("more", "opens"), [({}, False), ({"curriculum": 0.75}, True), ({"novelty": 1}, True)])
def test_ppo_opens_the_lock_only_with_help(more, opens):
    assert (train("ppo", steps=40_000, algo=PPO | WIDE | more).mean_return == 11) == opens


@pytest.mark.parametrize(
    ("name", "kind", "algo"),
    [
        ("go-explore", SavedLock, SEARCH | PPO | {"robustify": 0.5}),
        ("go-explore", None, SEARCH | PPO | {"robustify": 0.5}),
        ("ppo", Lock, PPO | {"curriculum": 0.5, "novelty": 1}),
        ("ppo", None, PPO | {"curriculum": 0.5, "novelty": 1}),
        ("ppo", Lock, PPO | {"novelty": 1}),
    ],
)
def test_a_resume_is_exact_with_its_archive(name, kind, algo):
    env = {} if kind else {"env": {"id": "compiled:Maze-v0", "kwargs": {"sticky": 0.25}, "time_limit": 40}}
    settings = {"kind": kind, "slip": 0.2, "steps": 5000, "algo": algo, **env}
    whole = outcome(train(name, out="whole", **settings))
    run = train(name, out="run", callbacks=stop_at(1000), **settings)
    run = oneiro.resume(run, callbacks=stop_at(3500), quiet=True)
    assert run.steps < 5000
    assert "archive.safetensors" in whole["files"]
    assert outcome(oneiro.resume(run, quiet=True)) == whole


def test_a_resume_that_cannot_return_says_so():
    class Unseeded(Lock):
        resets = itertools.count()

        def reset(self, *, seed=None, options=None):
            return super().reset(seed=next(self.resets))

    run = train("ppo", Unseeded, 0.5, steps=1000, algo=PPO | {"novelty": 1}, callbacks=stop_at(1))
    with pytest.warns(OneiroWarning, match="new episodes were started"):
        assert oneiro.resume(run, quiet=True).steps >= 1000


def test_a_search_that_finds_no_trail_says_so():
    with pytest.warns(OneiroWarning, match="found no trail: within 2 steps"):
        train("go-explore", steps=200, algo=SEARCH | {"longest": 2})


def test_go_explore_takes_no_forbidden_action():
    class Masked(Lock):
        def step(self, action):
            assert action != (self.square + 1) % 3
            return super().step(action)

        def info(self):
            return {"action_mask": np.arange(3) != (self.square + 1) % 3}

    assert train("go-explore", Masked, steps=30_000, algo=SEARCH).mean_return == 11


def test_go_explore_repeats_continuous_actions_exactly():
    run = oneiro.train("go-explore", env={"id": "Pendulum-v1", "time_limit": 30}, steps=3000, algo=SEARCH, quiet=True)
    assert run.metrics()[-1]["archive/repeated_share"] > 0
    assert run.metrics()[-1]["archive/best_length"] == 30


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("go-explore", {"algo": {"cells": {"signals": {"x": 1}}}}, "unknown signal x\ndeclare it under env.task"),
        ("go-explore", {"algo": {"cells": {"signals": {"x": 0}}}}, "algo.cells.signals.x cannot be 0"),
        ("go-explore", {"algo": {"archive_megabytes": 1e12}}, "lower algo.archive_megabytes"),
        ("go-explore", {"algo": {"longest": 1e12}}, "algo.longest cannot be"),
        ("go-explore", {"episodes": 5}, "give steps or minutes"),
        ("ppo", {"algo": {"curriculum": 1}}, "less than 1"),
        ("ppo", {"algo": {"curriculum": 0.5, "lanes": 1}}, "raise algo.lanes"),
        ("ppo", {"algo": {"novelty": 1}, "env": {"id": Lock, "task": {"rewards": {"novelty": {}}}}}, "rename it"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(name, settings, message, tmp_path):
    with pytest.raises(oneiro.OneiroError, match=message):
        train(name, out="run", **settings)
    assert not (tmp_path / "run").exists()


def test_the_player_shows_a_sequence_crossing_the_maze():
    run = oneiro.train("maze", steps=30_000, quiet=True)
    with viewing(run) as viewer:
        viewer.say("speed", rate=60)
        viewer.say("play", on=True)
        viewer.wait(6)
        end = next(record for record in viewer.records.values() if record["last"])
        assert (end["real"]["score"], end["elapsed"]) == (1, run.evidence["episodes"][0]["length"])

"""Stages that each train a part of their own, with a toy whose parts count their updates."""

import json
import shutil
from dataclasses import dataclass, replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

import oneiro
from oneiro import OneiroError, OneiroWarning
from oneiro.core.interfaces import Stage, WindowPlan
from oneiro.core.registry import ALGORITHMS
from oneiro.runs.run import files_of
from tests.data.toys import counting, write

NAMES = ("first", "second", "third")


class Part(eqx.Module):
    count: jax.Array
    flavour: str = eqx.field(static=True)


class Parts(eqx.Module):
    first: Part
    second: Part
    third: Part


@dataclass(frozen=True)
class Staged:
    """Stage i adds the length of its windows, i + 1, to its own part. The held-out loss only ever rises."""

    needs_data = True

    lanes: int = 1
    size: int = 1
    flavour: str = "plain"
    parts: int = 3

    def offline(self):
        return self

    def init(self, setup, key):
        return Parts(*(Part(jnp.zeros(self.size), self.flavour) for _ in NAMES))

    def windows(self, setup):
        return WindowPlan(2, 1)

    def stages(self):
        return [Stage(name, partial(self.advance, name), trains=(name,)) for name in NAMES[: self.parts]]

    def advance(self, name, state, source):
        rows, part = source.draw(WindowPlan(2, NAMES.index(name) + 1)), getattr(state, name)
        return replace(state, **{name: replace(part, count=part.count + rows.first.shape[1])}), {"loss/total": 0.0}

    def validate(self, state, rows, key, setup):
        return {"loss": sum(x.sum() for x in jax.tree.leaves(state))}

    def policy(self, state, *, greedy):
        return state


@pytest.fixture(autouse=True)
def _staged(monkeypatch):
    monkeypatch.setitem(ALGORITHMS._items, "staged", Staged)
    monkeypatch.setattr("oneiro.runs.curve.draw_curve", lambda *_, **__: None)
    write("data", [counting(number, 4) for number in range(10)])


def train(out, steps=12, **settings):
    trainer = {"eval_every": 3, "checkpoint_every": 1, "keep": 2}
    return oneiro.train("staged", data="data", steps=steps, trainer=trainer, out=out, quiet=True, **settings)


def counts(run, choice):
    return [int(x[0]) for x in jax.tree.leaves(files_of(run).state(files_of(run).checkpoint(choice)))]


def test_each_stage_leaves_its_checkpoint_and_the_best_is_of_the_last():
    run = train("run")
    assert [counts(run, name) for name in ("first", "second", "latest")] == [[4, 0, 0], [4, 8, 0], [4, 8, 12]]
    assert counts(run, "best") == [4, 8, 3]
    assert [(row["step"], row["stage"]) for row in run.metrics() if row["step"] % 4 == 0] == [
        *zip((4, 8, 12), NAMES, strict=True)
    ]


@pytest.mark.parametrize("stop", [4, 5])
def test_a_resume_at_or_after_the_end_of_a_stage_goes_on_as_if_undisturbed(stop):
    run = oneiro.resume(train("run", callbacks=lambda now: now.steps == stop), quiet=True)
    assert [counts(run, name) for name in ("first", "second", "best")] == [[4, 0, 0], [4, 8, 0], [4, 8, 3]]


def test_a_later_stage_starts_from_the_end_of_the_one_before_and_has_the_whole_budget():
    parent = train("parent")
    run = train("run", steps=10, start_from=parent, start_at="second", callbacks=lambda now: now.steps == 2)
    assert json.loads((run.path / "run.json").read_text())["started_from"]["step"] == 4
    shutil.rmtree("parent")
    assert counts(oneiro.resume(run, quiet=True), "latest") == [4, 10, 15]


def test_a_run_that_ended_with_a_stage_serves_too():
    parent = train("parent", algo={"parts": 1})
    assert counts(train("run", steps=2, start_from=parent, start_at="second"), "latest") == [12, 2, 3]


def test_a_start_that_would_leave_a_part_untrained_is_refused(tmp_path):
    parent = train("parent", callbacks=lambda now: now.steps == 6)
    for settings, message in (
        ({"start_at": "second"}, "skips the stage first"),
        ({"start_at": "fourth", "start_from": parent}, "choose from second, third"),
        ({"start_at": "third", "start_from": parent}, "has not finished its stage second"),
        ({"start_at": "second", "start_from": parent, "algo": {"size": 2}}, r"(?s)first of .* do not fit.*algo.size=1"),
    ):
        with pytest.raises(OneiroError, match=message):
            train("run", **settings)
    assert not (tmp_path / "run").exists()
    with pytest.warns(OneiroWarning, match="work differently here; it differs in algo.flavour=plain"):
        train("run", steps=2, start_from=parent, start_at="second", algo={"flavour": "salt"})


def test_unlabelled_recordings_are_refused_where_they_would_be_ignored():
    with pytest.raises(OneiroError, match=r"(?s)bc has no use for data.unlabelled.*dreamer-4"):
        oneiro.train("bc", data={"path": "data", "unlabelled": "data"})

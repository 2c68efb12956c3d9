"""An algorithm with a replay that costs almost nothing to compile, and whose state depends on all that it samples."""

import contextlib
import signal
from dataclasses import dataclass
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import pytest

import oneiro
from oneiro.core.interfaces import Stage
from oneiro.core.registry import ALGORITHMS
from oneiro.core.replay import ReplayPlan
from oneiro.core.settings import Count
from tests.runs.toys import ECHO


def fingerprint(rows):
    """Return a whole number for each row, which any change to its observation is likely to change."""
    total = 0
    for value in rows.obs.values():
        flat = (value * 64.0).astype(jnp.int32).reshape(*rows.first.shape, -1)
        total += (flat * jnp.arange(1, flat.shape[-1] + 1)).sum(-1)
    return total


class Noting(NamedTuple):
    """Acts at random. Its carry says which row it saw, and which update last refreshed that."""

    odds: jax.Array

    def initial(self, lanes):
        return dict.fromkeys(("row", "update"), jnp.zeros(lanes, jnp.int32))

    def noise(self, key):
        return jax.random.uniform(key)

    def __call__(self, carry, step, noise):
        action = dict.fromkeys(step.prev_action, (noise < self.odds).astype(jnp.int32))
        return carry | {"row": fingerprint(step)}, action, {}


class Notes(NamedTuple):
    updates: jax.Array
    digest: jax.Array
    key: jax.Array


@dataclass(frozen=True, kw_only=True)
class Rehearser:
    lanes: Count = 2
    rollout_length: Count = 6
    capacity: Count = 40

    def init(self, setup, key):
        return Notes(jnp.int32(0), jnp.int32(0), key)

    def replay(self, setup):
        return ReplayPlan(self.capacity, 3, keeps_carry=True)

    def stages(self):
        return [Stage("fill", self.fill, steps=12), Stage("train", self.advance)]

    def policy(self, state, *, greedy):
        return Noting((1 + state.digest % 3) / 4)

    def fill(self, state, source):
        policy = self.policy(state, greedy=False)
        source.collect(policy, policy.initial(self.lanes), self.rollout_length)
        return state, {}

    def advance(self, state, source):
        def learn(state, source):
            windows = source.replay.sample(state.key, 4, newest_first=True)
            state, carry, metrics = source.call(self.update, state, windows.rows, windows.carry)
            source.replay.refresh(windows, carry)
            return state, metrics

        return source.repeat(learn, self.fill(state, source)[0], 2)

    def update(self, state, rows, carry, setup, progress):
        seen, updates = fingerprint(rows), state.updates + 1
        digest = 31 * state.digest + seen.sum() + carry["update"].sum() + rows.last.sum()
        metrics = {"strays": (carry["row"] != seen[:, 0]).sum(), "refreshed": (carry["update"] > 0).sum()}
        fresh = {"row": seen[:, 1:], "update": jnp.full_like(seen[:, 1:], updates)}
        return Notes(updates, digest, jax.random.fold_in(state.key, 0)), fresh, metrics


@contextlib.contextmanager
def registered():
    with mock.patch.dict(ALGORITHMS._items):
        oneiro.register_algorithm("rehearser", Rehearser)
        yield


def train(out="run", *, trainer=(), **settings):
    trainer = {"eval_every": None, "eval_episodes": 1, "checkpoint_every": 1} | dict(trainer)
    defaults = {"env": ECHO, "steps": 100, "out": out, "quiet": True, "trainer": trainer}
    return oneiro.train("rehearser", **defaults | settings)


def interrupted(start, *arguments, at, watch=(), **settings):
    """Train or resume until a step. This spares the cost of evidence."""

    def stop(progress):
        if progress.steps >= at:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(oneiro.Interrupted):
        start(*arguments, callbacks=[*watch, stop], quiet=True, **settings)

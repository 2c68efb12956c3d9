"""Environments and an algorithm whose results follow from arithmetic, and that cost almost nothing to compile."""

import contextlib
import ctypes
import os
import sys
from dataclasses import dataclass
from typing import NamedTuple
from unittest import mock

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import oneiro
from oneiro.core.interfaces import Stage
from oneiro.core.registry import ALGORITHMS
from oneiro.core.settings import Count

ECHO = "tests.runs.toys:Echo"


class Echo(gymnasium.Env):
    """An episode lasts five steps, and its return is its last action."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(10)

    def __init__(self, bonus=0):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length(seed)
        return self.observe(), {}

    def step(self, action):
        self.left -= 1
        return self.observe(), self.pay(action), self.left == 0, False, {}

    def length(self, seed):
        return 5

    def observe(self):
        return self.np_random.random(1, np.float32)

    def pay(self, action):
        return float(action + self.bonus) if self.left == 0 else 0.0


class ShortOrLong(Echo):
    """Pays 1 a step. Even seeds last one step and odd ones a hundred."""

    def length(self, seed):
        return 100 if seed % 2 else 1

    def pay(self, action):
        return 1.0


class Endless(ShortOrLong):
    def length(self, seed):
        return -1


class Unrepeatable(Echo):
    def observe(self):
        return np.random.default_rng().random(1, np.float32)


class Broken(Echo):
    def step(self, action):
        raise RuntimeError("the motor burnt out")


class Chatty(Echo):
    """Prints in every way that a simulator can."""

    def reset(self, **keywords):
        print("chatter from Python")
        print("chatter past redirection", file=sys.__stdout__)
        os.write(1, b"chatter to the descriptor\n")
        ctypes.CDLL(None).puts(b"chatter from C")
        return super().reset(**keywords)


class Habit(NamedTuple):
    """Takes one action, or with probability `slip` takes 0."""

    action: jax.Array
    slip: jax.Array

    def initial(self, lanes):
        return ()

    def noise(self, key):
        return jax.random.uniform(key)

    def __call__(self, carry, step, noise):
        return carry, {key: jnp.where(noise < self.slip, 0, self.action) for key in step.prev_action}, {}


class Memory(NamedTuple):
    advances: jax.Array
    digest: jax.Array
    """Depends on the seed, on all that was seen and on every value of the schedule's progress."""


@dataclass(frozen=True, kw_only=True)
class Toy:
    """Plays to a script. On `Echo`, an advance is 12 rows: two whole episodes and 10 steps."""

    lanes: Count = 2
    rollout_length: Count = 6
    script: tuple[int, ...] = (7,)
    """The greedy action after each advance; the last one stays."""
    shares: tuple[float, ...] = (1.0,)
    fault: str | None = None
    """What goes wrong in the third advance: the loss, the state or the code."""

    def init(self, setup, key):
        return Memory(jnp.int32(0), jax.random.uniform(key))

    def stages(self):
        return [Stage(f"part{index}", self.advance, share) for index, share in enumerate(self.shares)]

    def policy(self, state, *, greedy):
        action = jnp.array(self.script)[jnp.clip(state.advances - 1, 0, len(self.script) - 1)]
        return Habit(action, jnp.float32(0 if greedy else 0.5))

    def advance(self, state, source):
        _, rows = source.collect(self.policy(state, greedy=False), (), self.rollout_length)
        state = _digest(state, rows, source.progress)
        metrics = {"loss/total": state.digest, "advance": state.advances, "progress": source.progress}
        if self.fault and state.advances == 3:
            if self.fault == "code":
                raise ZeroDivisionError("a slip in the algorithm")
            if self.fault == "state":
                return state._replace(digest=state.digest * jnp.inf), metrics
            return state, metrics | {"loss/total": jnp.nan}
        return state, metrics


@jax.jit
def _digest(state, rows, progress):
    seen = sum(x.mean() for x in rows.obs.values()) + rows.reward.mean()
    return Memory(state.advances + 1, 0.9 * state.digest + seen + progress)


@contextlib.contextmanager
def registered():
    """Offer `toy` only for a while, since other tests run over every registered algorithm."""
    with mock.patch.dict(ALGORITHMS._items):
        oneiro.register_algorithm("toy", Toy)
        yield


def train(out="run", **settings):
    return oneiro.train("toy", **{"env": ECHO, "steps": 60, "out": out, "quiet": True} | settings)


def stop_at(steps):
    return lambda progress: progress.steps >= steps

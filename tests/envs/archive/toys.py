"""A collector with an archive on any environment."""

import contextlib

import numpy as np

from oneiro.agents.sequences import ActionSequence, Wander
from oneiro.core.archive import ArchivePlan, Cells
from oneiro.core.interfaces import Setup
from oneiro.envs.archive.collector import ArchiveCollector
from oneiro.envs.make import open_env
from oneiro.envs.seeds import training_seeds
from oneiro.envs.settings import EnvSettings


@contextlib.contextmanager
def collecting(factory, lanes=4, env=None, **plan):
    settings = EnvSettings(**env or {})
    plan = ArchivePlan(**{"cells": Cells(), "megabytes": 10, "returns": True} | plan)
    with open_env(settings, factory, lanes) as opened:
        signals = settings.task.signals if settings.task else ()
        collector = ArchiveCollector(opened, Setup(opened.codec.spec, lanes), plan, "the toy", signals)
        collector.start(training_seeds(0, lanes))
        yield collector


def collect(collector, policy, length, starts=None):
    """Return the rollout and the tally of one advance, before which lanes are sent to `starts`."""
    rollouts = []

    def work(state, source):
        if starts:
            source.explorer.send(starts, now=True)
        rollouts.append(source.collect(policy, policy.initial(source.setup.lanes), length)[1])
        return state, {}

    tally = collector.run(work, None, 0)[2]
    return rollouts[0], tally


def explore(collector, rounds, length=8):
    wander = Wander(collector.setup.spec.action, 0.2)
    return [collect(collector, wander, length, collector.draw(collector.setup.lanes)) for _ in range(rounds)]


def scripted(collector, actions):
    return ActionSequence.empty(collector.setup.spec, 50).holding({"action": np.array(actions)})


def places(collector):
    return [cell.place for cell in collector.archive.cells.values() if cell.place]

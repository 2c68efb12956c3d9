"""A source that spans the hosts, and to the trainer looks like one on its own host."""

from typing import Any

import numpy as np

from oneiro.core.interfaces import PyTree, Setup
from oneiro.core.step import Step
from oneiro.envs.sources import Tally, Work
from oneiro.numerics.sharding import joint_copy, own_copy
from oneiro.runs.hosts.party import Party


class Relay:
    """Every host has one around its collector or feed, and calls the same methods in the same order.

    Each keeps a whole copy of the state and of the replay. Those count as one array only during `run`, so all else
    that a run does with them, such as evaluating and saving, involves no other host.
    """

    def __init__(self, source: Any, setup: Setup, party: Party) -> None:
        """`source` computes on the devices of all hosts, and `setup` has this host's."""
        self._source, self.setup, self.party = source, setup, party
        self.replay: Any = None

    @property
    def current(self) -> Step:
        return self._source.current

    def check(self, saved: dict[str, np.ndarray]) -> None:
        self._source.check(saved)

    def start(self, seeds: np.ndarray) -> None:
        self.party.order("start", {"seeds": seeds})
        with self.party.computing():
            self._source.start(seeds)

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        self.party.order("restore", saved)
        with self.party.computing():
            return self._source.restore(saved)

    def save(self) -> dict[str, np.ndarray]:
        self.party.order("save")
        with self.party.computing():
            return self._source.save()

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        source, own, joint = self._source, self.setup.mesh, self._source.setup.mesh
        is_on_device = self.replay is not None and self.replay.xp is not np
        if self.replay:
            source.replay = joint_copy(self.replay, own, joint) if is_on_device else self.replay
        with self.party.computing():
            state, result, tally = source.run(work, joint_copy(state, own, joint), progress)
        if is_on_device:
            self.replay = own_copy(source.replay, own)
        return own_copy(state, own), result, tally

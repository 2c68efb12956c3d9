"""What host 0 orders as it trains, and how the others obey."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from oneiro.core.errors import Interrupted
from oneiro.core.interfaces import Metrics, PyTree, Stage
from oneiro.data.allocation import on_device
from oneiro.data.replay import Ring
from oneiro.envs.sources import Tally
from oneiro.numerics.trees import fill_tree, leaves_by_name, name_leaves
from oneiro.runs.hosts.link import Message
from oneiro.runs.hosts.relay import Relay
from oneiro.runs.rig import Rig
from oneiro.runs.states import state_shapes

_PIECE_BYTES = 2**26


class Lead:
    """Host 0's `Seat`. The others get the state and the replay from it, so they read no checkpoint."""

    together = 1

    def __init__(self, rig: Rig, state: PyTree) -> None:
        self.state, self._relay = state, cast(Relay, rig.source)
        party = self._relay.party
        party.order("state", name_leaves(state))
        if ring := self._relay.replay:
            party.order("replay", written=int(ring.written), served=int(ring.served), on_device=ring.xp is not np)
            for piece in _pieces(ring):
                party.order("rows", {"rows": piece})
                party.exchange()  # Or a whole replay could pile up on a slow host.

    def advance(self, stage: Stage, progress: float) -> tuple[Metrics, Tally]:
        if self._relay.party.asked_to_stop:
            raise Interrupted
        self._relay.party.order("advance", stage=stage.name, progress=progress)
        self.state, metrics, tally = self._relay.run(stage.advance, self.state, progress)
        return metrics, tally

    def leave(self) -> None:
        pass


def follow(rig: Rig, folder: Path, stop: threading.Event) -> Path:
    """Obey host 0 until it has finished, and return the run's folder. A replay may spill into `folder`."""
    relay, learner, state = cast(Relay, rig.source), rig.recipe.learner, None
    stages = {stage.name: stage for stage in learner.stages()}
    while (order := relay.party.next_order()).kind != "end":
        if stop.is_set():
            relay.party.ask_to_stop()
        match order.kind:
            case "start":
                relay.start(order.arrays["seeds"])
            case "restore":
                relay.restore(order.arrays)
            case "state":
                state = fill_tree(state_shapes(learner, relay.setup), order.arrays)
            case "replay":
                relay.replay = _received_replay(rig, order, folder)
            case "advance":
                state = relay.run(stages[order.values["stage"]].advance, state, order.values["progress"])[0]
            case "save":
                relay.save()
                for table in relay.replay.tables if relay.replay else ():
                    relay.replay.take_changes(table)  # As saving does on host 0, so the copies stay equal.
    return Path(order.values["run"])


def _received_replay(rig: Rig, order: Message, folder: Path) -> Ring:
    assert rig.replay_home is not None
    relay = cast(Relay, rig.source)
    ring = rig.replay_home.empty(relay.current, folder)
    ring.written, ring.served = np.int32(order.values["written"]), np.int32(order.values["served"])
    for piece in _pieces(ring):
        piece[...] = relay.party.next_order().arrays["rows"]
        relay.party.exchange()
    return on_device(ring) if order.values["on_device"] else ring


def _pieces(ring: Ring) -> Iterator[np.ndarray]:
    """Yield views that cover the filled part of every column."""
    filled = min(int(ring.written), ring.depth) * ring.lanes
    for column in leaves_by_name(ring.tables).values() if filled else ():
        rows = np.asarray(column)[:filled]
        yield from np.array_split(rows, 1 + rows.nbytes // _PIECE_BYTES)

"""Lanes that can be put back where they have been, whatever kind of environment they run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from oneiro.core.archive import Place
from oneiro.core.interfaces import Policy, PyTree
from oneiro.core.step import Step

Claim = Callable[[Step, int], list[int]]
"""From some (time, lanes) rows and the number of their first, to the numbers of those worth keeping."""
Kept = tuple[bytes, bytes]
"""The `row` and the `snapshot` of a `Place`."""


class Ground(Protocol):
    repeated: int
    """The steps that have been taken only to return."""
    returns: int
    """The episodes that have begun at a place, where that decides how the next one gets there."""

    @property
    def current(self) -> Step: ...

    def start(self, seeds: np.ndarray) -> None: ...

    def put(self, places: Mapping[int, Place], seeds: np.ndarray | None) -> None:
        """Move these lanes, and begin episodes there with their entries of `seeds`. Without seeds they carry on."""

    def act(
        self, policy: Policy, carry: PyTree, length: int, starts: Sequence[Place | None], claim: Claim
    ) -> tuple[PyTree, Step]:
        """As `Source.collect`. A lane whose episode ends begins again at its entry of `starts`."""

    def keep(self, rows: Sequence[int]) -> list[Kept]:
        """Return what is needed to come back to some of the rows that `claim` chose in the latest rollout."""

    def here(self) -> list[Kept]:
        """The same for where each lane stands."""

    def walk(self, place: Place) -> Iterator[None]:
        """Take lane 0 along a place's trail, pausing at each row. The other lanes are left anywhere."""


def beginning(rows: Step, where: np.ndarray, seeds: np.ndarray, xp: PyTree = np) -> Step:
    """Return rows of which some are made the first of an episode."""
    taken = {key: x * ~where.reshape(-1, *[1] * (x.ndim - 1)) for key, x in rows.prev_action.items()}
    extras = rows.extras | {"seed": xp.where(where, seeds, rows.extras["seed"])}
    return rows._replace(prev_action=taken, reward=rows.reward * ~where, first=rows.first | where, extras=extras)

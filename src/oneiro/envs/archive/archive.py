"""The archive of cells (Ecoffet et al., 2021): the best way found to each, and how often each has been seen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oneiro.core.archive import ArchivePlan, Place
from oneiro.core.errors import OneiroError, warn
from oneiro.envs.archive.packing import Arrays, store_places, stored_places

FORMAT = 1
_CELL_BYTES, _PLACE_BYTES = 200, 400
"""What Python's own objects take, besides a place's bytes."""
_AFTER_EVICTING = 0.9

Merit = tuple[float, float]
"""What was earned, and the negated steps that it took: the greater is the better."""
_NO_MERIT = (-math.inf, 0.0)


def held_size(place: Place) -> int:
    return _PLACE_BYTES + place.size


@dataclass(slots=True)
class Cell:
    merit: Merit = _NO_MERIT
    seen: int = 0
    """Episodes that have touched it since its place was last replaced."""
    visits: int = 0
    """Episodes that have ever touched it."""
    place: Place | None = None

    @property
    def size(self) -> int:
        return _CELL_BYTES + (held_size(self.place) if self.place else 0)


class Archive:
    """Rows are numbered as in a flattened (time, lanes) rollout.

    They `claim` cells while they are collected, so that a snapshot is taken only where it may be needed. Then the
    rollout's episodes `visit` their cells, and the claims are settled.
    """

    def __init__(self, plan: ArchivePlan) -> None:
        # Where cells only pay a bonus, forgetting a familiar one would make it pay in full again.
        self._first_to_go = -1 if plan.returns else 1
        self.bound = plan.megabytes * 1e6
        self.cells: dict[int, Cell] = {}
        self.best: Place | None = None
        self.route: list[Place] = []
        self._size, self._has_warned = 0, False
        self._claims: dict[int, tuple[Merit, int]] = {}

    @property
    def size(self) -> int:
        """In bytes."""
        return self._size + sum(map(held_size, self.route))

    def claim(self, rows: np.ndarray, keys: np.ndarray, earned: np.ndarray, steps: np.ndarray) -> list[int]:
        """Return the rows that are the best way yet to their cell."""
        cells, claims, better = self.cells, self._claims, []
        merits = zip(earned.tolist(), (-steps).tolist(), strict=True)
        for row, key, merit in zip(rows.tolist(), keys.tolist(), merits, strict=True):
            if merit > (claims[key][0] if key in claims else cells[key].merit if key in cells else _NO_MERIT):
                claims[key] = merit, row
                better.append(row)
        return better

    def visit(self, key: int) -> int:
        """Count one more episode in a cell, and return how many there have been."""
        if (cell := self.cells.get(key)) is None:
            cell = self.cells[key] = Cell()
            self._size += _CELL_BYTES
        cell.seen += 1
        cell.visits += 1
        return cell.visits

    def settle(self, places_at: Callable[[list[int]], list[Place]]) -> None:
        """Give each cell that was claimed its new place, and keep within the bound."""
        claims, self._claims = self._claims, {}
        places = places_at([row for _, row in claims.values()]) if claims else []
        for (key, (merit, _)), place in zip(claims.items(), places, strict=True):
            old = self.cells.get(key)
            self.cells[key] = new = Cell(merit, 0, old.visits if old else 1, place)
            self._size += new.size - (old.size if old else 0)
        if self._size > self.bound:
            self._evict()

    def draw(self, random: np.random.Generator, count: int) -> Sequence[Place | None]:
        held = [cell for cell in self.cells.values() if cell.place]
        if not held:
            return [None] * count
        weights = np.cumsum(1 / np.sqrt(np.array([cell.seen for cell in held]) + 1))
        return [held[index].place for index in np.searchsorted(weights, weights[-1] * random.random(count))]

    def follow(self, route: list[Place]) -> None:
        """Keep these places, and no cells."""
        self.route, self.cells, self._size = route, {}, 0

    def save(self) -> Arrays:
        cells = self.cells.values()
        numbers = [(*cell.merit, cell.seen, cell.visits, cell.place is not None) for cell in cells]
        return {
            "format": np.array(FORMAT),
            "keys": np.array(list(self.cells), np.uint64),
            "numbers": np.array(numbers, np.float64).reshape(-1, 5),
            **store_places("cells", [cell.place for cell in cells if cell.place]),
            **store_places("best", [self.best] if self.best else []),
            **store_places("route", self.route),
        }

    def restore(self, saved: Arrays) -> None:
        if (found := int(saved["format"])) > FORMAT:
            raise OneiroError(f"the run's archive has format {found}, and this oneiro reads {FORMAT}", "upgrade oneiro")
        places = iter(stored_places("cells", saved))
        self.cells = {
            key: Cell((earned, haste), int(seen), int(visits), next(places) if is_held else None)
            for key, (earned, haste, seen, visits, is_held) in zip(
                saved["keys"].tolist(), saved["numbers"].tolist(), strict=True
            )
        }
        self._size = sum(cell.size for cell in self.cells.values())
        self.best, self.route = next(iter(stored_places("best", saved)), None), stored_places("route", saved)

    def _evict(self) -> None:
        """Cells keep their counts while there is room, or they would come back as new."""
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"the archive has reached its {self.bound / 1e6:g} MB with {len(self.cells):,} cells, so some "
                "are being dropped; choose coarser algo.cells, or raise algo.archive_megabytes"
            )
        room = _AFTER_EVICTING * self.bound
        spare = len(self.cells) - int(room / 2 / _CELL_BYTES)
        for rank, key in enumerate(sorted(self.cells, key=lambda key: self._first_to_go * self.cells[key].seen)):
            if self._size <= room:
                break
            cell = self.cells[key]
            self._size -= cell.size
            if rank < spare:
                del self.cells[key]
            else:
                cell.place = None
                self._size += cell.size

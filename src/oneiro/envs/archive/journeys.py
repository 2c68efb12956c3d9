"""What is remembered of each lane's open episode: its trail, and the cells that it has touched."""

from collections.abc import Sequence

import numpy as np

from oneiro.core.archive import Place, Trail
from oneiro.core.step import Step
from oneiro.envs.archive.archive import Archive
from oneiro.envs.archive.packing import ActionPacker, Arrays, seed_pair
from oneiro.envs.tasks.referee import earned


def setting_out(start: Place | None, seed: int) -> Trail:
    """Return the trail of an episode's first row."""
    if start is None:
        return Trail(seed_pair(0, seed), b"")
    return Trail(start.trail.seeds + seed_pair(start.steps, seed), start.trail.actions)


class Journey:
    """A rollout, with the trails that led to its row 0 and the places that its lanes began again from."""

    def __init__(
        self, rollout: Step, trails: Sequence[Trail], starts: Sequence[Place | None], packer: ActionPacker
    ) -> None:
        self._rollout, self._trails, self._starts = rollout, trails, starts
        self._actions = packer.records(rollout.prev_action, axes=2)
        self.earned = earned(rollout)
        self.opened = np.maximum.accumulate(rollout.first * np.arange(len(rollout.first))[:, None])
        """The row at which each row's episode began, or 0 if that was no later."""

    def trail(self, time: int, lane: int) -> Trail:
        opened = self.opened[time, lane]
        seed = self._rollout.extras["seed"][time, lane]
        seeds, actions = setting_out(self._starts[lane], seed) if opened else self._trails[lane]
        return Trail(seeds, actions + self._actions[opened + 1 : time + 1, lane].tobytes())

    def place(self, time: int, lane: int, row: bytes = b"", snapshot: bytes = b"") -> Place:
        steps, ended = int(self._rollout.extras["elapsed"][time, lane]), bool(self._rollout.last[time, lane])
        return Place(self.trail(time, lane), steps, float(self.earned[time, lane]), ended, row, snapshot)

    def best(self, before: Place | None, longest: int) -> Place | None:
        """Where every step costs, the start would earn most, so an open episode counts only once it is ahead."""
        steps = self._rollout.extras["elapsed"]
        totals = np.where((self._rollout.last | (self.earned > 0)) & (steps <= longest), self.earned, -np.inf)
        if (most := totals.max()) == -np.inf:
            return before
        time, lane = divmod(int(np.where(totals == most, steps, np.inf).argmin()), steps.shape[1])
        is_better = before is None or (most, -steps[time, lane]) > (before.earned, -before.steps)
        return self.place(time, lane) if is_better else before


class Visits:
    """Counts each cell once in each episode, and pays for doing so."""

    def __init__(self, lanes: int) -> None:
        self._touched: list[set[int]] = [set() for _ in range(lanes)]
        self._paid = np.zeros(lanes)

    def forget(self, lane: int) -> None:
        self._touched[lane].clear()
        self._paid[lane] = 0

    def count(self, archive: Archive, keys: np.ndarray, first: np.ndarray, bonus: float) -> tuple[np.ndarray, ...]:
        """Return each row's bonus, and its episode's sum of them so far. Row 0 is paid nothing."""
        begins, moved = first.copy(), first.copy()
        begins[0], moved[0] = False, True
        moved[1:] |= keys[1:] != keys[:-1]
        rows, lanes, rewarded, counts = np.flatnonzero(moved), keys.shape[1], [], []
        for row, key, is_first in zip(rows.tolist(), keys[moved].tolist(), begins[moved].tolist(), strict=True):
            touched = self._touched[row % lanes]
            if is_first:
                touched.clear()
            if key not in touched:
                touched.add(key)
                rewarded.append(row)
                counts.append(archive.visit(key))
        paid = np.zeros(keys.shape)
        if not bonus:
            return paid, paid
        paid.flat[rewarded] = bonus / np.sqrt(counts)
        paid[first], paid[0] = 0, 0
        running = self._paid + paid.cumsum(0)
        sums = running - np.maximum.accumulate(running * begins)
        self._paid = sums[-1].copy()
        return paid, sums

    def save(self) -> Arrays:
        touched = [key for keys in self._touched for key in sorted(keys)]
        counts = np.array([len(keys) for keys in self._touched])
        return {"visits/keys": np.array(touched, np.uint64), "visits/counts": counts, "visits/paid": self._paid}

    def restore(self, saved: Arrays) -> None:
        self._touched = [set(keys.tolist()) for keys in np.split(saved["visits/keys"], saved["visits/counts"].cumsum())]
        self._touched.pop()
        self._paid = saved["visits/paid"].copy()

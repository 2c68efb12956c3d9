"""A ring of every lane's latest rows. The same code runs on NumPy arrays and inside compiled loops."""

from dataclasses import dataclass
from functools import partial
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.interfaces import PyTree
from oneiro.core.replay import ReplayPlan, Windows
from oneiro.core.spec import Spec
from oneiro.core.step import Array, Step
from oneiro.numerics.trees import merge_axes

_TRIES = 32
"""Draws for each window that must lie within an episode or begin one. If none does, one is padded."""

_random_bits = jax.jit(jax.random.bits, static_argnums=1)


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["tables", "changed", "written", "served"],
    meta_fields=["plan", "spec", "lanes", "xp"],
)
@dataclass
class Ring:
    """A `Replay`. Times count a lane's rows from the start of the run; `_slot` says where one is stored."""

    plan: ReplayPlan
    spec: Spec
    lanes: int
    xp: ModuleType
    tables: dict[str, PyTree]
    """`rows`, written once and with one frame of each observation, and `carry`, which may be refreshed."""
    changed: dict[str, Array]
    """For each table, the slots written since `take_changes`."""
    written: Array
    """Rows so far in each lane."""
    served: Array
    """How far `newest_first` has got. Every lane queues its next window at the same time, so a count is a queue."""

    @property
    def depth(self) -> int:
        return self.plan.capacity // self.lanes

    @property
    def oldest(self) -> Array:
        """The earliest time at which a window may start: the frames that it stacks must still be there."""
        lost = self.written - self.depth
        return self.xp.where(lost > 0, lost + self.spec.frames - 1, 0)

    def add(self, rows: Step, carry: PyTree) -> None:
        """Append (time, lanes) rows, and the policy's carry after each."""
        length = len(rows.first)
        times = self.written + self.xp.arange(length)[-self.depth :]
        slots = self._slot(times[:, None], self.xp.arange(self.lanes)).ravel()
        new = {"rows": rows._replace(obs=self.spec.newest_frame(rows.obs)), "carry": carry}
        for table in self.tables:
            self._write(table, slots, merge_axes(jax.tree.map(lambda x: x[-self.depth :], new[table])))
        self.written = self.written + length

    def sample(self, key: Array, batch: int, *, newest_first: bool = False) -> Windows:
        xp, window, oldest = self.xp, self.plan.window, self.oldest
        bits = (xp.asarray(_random_bits(key, (2, _TRIES if self.plan.within_episodes else 1, batch))) >> 1).astype(
            np.int32
        )
        lane, start = bits[0] % self.lanes, oldest + bits[1] % xp.maximum(self.written - window + 1 - oldest, 1)
        # An episode that is shorter than a window has one all the same, from its first row.
        elapsed = self.tables["rows"].extras["elapsed"]
        fits = (elapsed[self._slot(start + window - 1, lane)] >= window - 1) | (elapsed[self._slot(start, lane)] == 0)
        lane, start = (x[fits.argmax(0), xp.arange(batch)] for x in (lane, start))
        if newest_first:
            # Windows that were overwritten while they waited leave the queue.
            place = xp.maximum(self.served, -(-oldest // window) * self.lanes) + xp.arange(batch, dtype=np.int32)
            queued = place < self.written // window * self.lanes
            lane = xp.where(queued, place % self.lanes, lane)
            start = xp.where(queued, place // self.lanes * window, start)
            self.served = (place[0] + queued.sum()).astype(np.int32)
        carry = jax.tree.map(lambda x: x[self._slot(start, lane)], self.tables.get("carry"))
        return Windows(self.read(lane, start, window), carry, lane, start)

    def refresh(self, windows: Windows, carry: PyTree) -> None:
        xp = self.xp
        lane, start = windows.lane[:, None], windows.start[:, None]
        times = start + xp.arange(1, self.plan.window)
        # Where windows overlap, a GPU would write in any order. So every copy of a row takes the last window's value.
        offset = times[..., None] - windows.start - 1
        holds = (lane[..., None] == windows.lane) & (offset >= 0) & (offset < times.shape[1])
        winner = len(lane) - 1 - holds[..., ::-1].argmax(-1)
        # Rows may have left the ring since they were sampled. NumPy masks them, and JAX drops a slot past the end.
        held = times >= self.written - self.depth
        indices = (xp.where(held, self._slot(times, lane), self.plan.capacity), winner, times - windows.start[winner])
        slots, winner, row = (x[held] if xp is np else x.ravel() for x in indices)
        # Row 0 is never picked. But a write that depends on it follows the read, so XLA need not copy the table.
        whole = jax.tree.map(lambda head, tail: xp.concatenate([head[:, None], tail], 1), windows.carry, carry)
        self._write("carry", slots, jax.tree.map(lambda x: x[winner, row], whole))

    def read(self, lane: Array, start: Array, length: int) -> Step:
        """Return (batch, length) rows."""
        xp, stored, lane = self.xp, self.tables["rows"], lane[:, None]
        times = start[:, None] + xp.arange(length)
        rows = jax.tree.map(lambda x: x[self._slot(times, lane)], stored)
        # An episode's first frame fills the stack before it.
        earlier = [
            self._slot(times - xp.minimum(age, rows.extras["elapsed"]), lane)
            for age in range(self.spec.frames - 1, 0, -1)
        ]
        obs = self.spec.stack_frames(
            [*({key: x[slots] for key, x in stored.obs.items()} for slots in earlier), rows.obs], xp
        )
        # An episode that a resume had to abandon has no last row of its own.
        abandoned = stored.first[self._slot(times + 1, lane)] & (times + 1 < self.written)
        extras = dict(rows.extras)
        if self.plan.within_episodes:
            extras["padding"] = (xp.cumsum(rows.first, 1) > rows.first[:, :1]) | (times >= self.written)
        return rows._replace(obs=obs, last=rows.last | abandoned, extras=extras)

    def take_changes(self, table: str) -> np.ndarray:
        """Return the slots of a table that were written since the last call."""
        slots = np.flatnonzero(np.asarray(self.changed[table]))
        self.changed[table] = self.xp.zeros_like(self.changed[table])
        return slots

    def _slot(self, time: Array, lane: Array) -> Array:
        return time % self.depth * self.lanes + lane

    def _write(self, table: str, slots: Array, values: PyTree) -> None:
        def put(array: Array, value: Array) -> Array:
            if self.xp is jnp:
                return array.at[slots].set(value, mode="drop")
            array[slots] = value
            return array

        self.tables[table] = jax.tree.map(put, self.tables[table], values)
        self.changed[table] = put(self.changed[table], True)

"""The `Ground` of a host environment, which returns by a snapshot if it has one, or else by repeating a trail."""

import itertools
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from oneiro.core.archive import Place
from oneiro.core.errors import TrainingError
from oneiro.core.interfaces import Policy, PyTree
from oneiro.core.step import Action, Step
from oneiro.envs.archive.ground import Claim, Kept, beginning
from oneiro.envs.archive.packing import ActionPacker, Packer, seed_pairs
from oneiro.envs.collection import act_on_host
from oneiro.envs.faults import LaneError
from oneiro.envs.host import HostEnv
from oneiro.envs.seeds import next_seeds
from oneiro.envs.tasks.referee import earned

_WORTH_COMPRESSING = 1024


class Astray(TrainingError):
    """A trail has led somewhere else than when it was made."""


class HostGround:
    def __init__(self, env: HostEnv, name: str, *, returns: bool) -> None:
        self._env, self._name, self._actions = env, name, ActionPacker(env.codec.spec)
        self._backend: Any = env.backend
        self._may_return, self._has_snapshots = returns, False
        self.repeated = self.returns = 0

    @property
    def current(self) -> Step:
        return self._env.current

    def start(self, seeds: np.ndarray) -> None:
        self._packer = Packer(self._env.reset(seeds))
        self._has_snapshots = self._may_return and bool(self._snapshot(0))

    def put(self, places: Mapping[int, Place], seeds: np.ndarray | None) -> None:
        moved, records = np.zeros(self._env.lanes, bool), self._packer.records(self.current)
        for lane, place in places.items():
            moved[lane], records[lane] = True, self._packer.read(self._inflated(place.row))[0]
        rows = self._packer.tree(records)
        for lane, place in places.items():
            if not place.ended:
                self._arrive(lane, place, rows, None if seeds is None else int(seeds[lane]))
        self._env.current = rows if seeds is None else beginning(rows, moved, seeds)

    def act(
        self, policy: Policy, carry: PyTree, length: int, starts: Sequence[Place | None], claim: Claim
    ) -> tuple[PyTree, Step]:
        going, lanes = np.array([place is not None for place in starts]), self._env.lanes
        self._snapshots, numbers = dict[int, bytes](), itertools.count(0, lanes)

        def look() -> Step:
            """A snapshot can be taken only now, so each row is shown to the archive as it comes."""
            if self._has_snapshots:
                for row in claim(jax.tree.map(lambda x: x[None], self.current), next(numbers)):
                    self._snapshots[row] = self._snapshot(row % lanes)
            return self.current

        def step(action: Action) -> Step:
            before = self.current
            back = before.last & going
            self._env.step(action, resting=back if np.count_nonzero(back) else None)
            if places := {lane: place for lane in np.flatnonzero(back).tolist() if (place := starts[lane])}:
                self.put(places, next_seeds(before.extras["seed"]))
            return look()

        carry, self._rollout, _ = act_on_host(look(), step, policy, carry, length)
        if not self._has_snapshots:
            claim(self._rollout, 0)
        return carry, self._rollout

    def keep(self, rows: Sequence[int]) -> list[Kept]:
        packed = self._packer.pick(self._rollout, np.divmod(rows, self._env.lanes))
        return [(self._deflated(each), self._snapshots.get(row, b"")) for row, each in zip(rows, packed, strict=True)]

    def here(self) -> list[Kept]:
        packed = enumerate(self._packer.pick(self.current, slice(None)))
        return [(self._deflated(each), self._snapshot(lane) if self._has_snapshots else b"") for lane, each in packed]

    def walk(self, place: Place) -> Iterator[None]:
        lanes, pairs = self._env.lanes, seed_pairs(place.trail)
        actions, seeds, others = self._actions.actions(place.trail), dict(pairs[1:]), np.arange(lanes) > 0
        self._env.reset(np.full(lanes, pairs[0][1], np.int32))
        yield
        for step in range(place.steps):
            if self.current.last[0]:
                raise self._astray(place, "ended the episode early")
            if step in seeds:
                self._call("reseed", 0, seeds[step])
            action = {key: np.repeat(x[step : step + 1], lanes, 0) for key, x in actions.items()}
            self._env.step(action, resting=others)
            self.repeated += 1
            yield
        self._require_total(place, earned(self.current)[0])

    def _arrive(self, lane: int, place: Place, rows: Step, seed: int | None) -> None:
        """Ever more rarely a snapshot is passed over, since only the trail can show that it has missed something."""
        self.returns += seed is not None
        is_audit = seed is not None and self.returns.bit_count() == 1
        if place.snapshot and not is_audit:
            self._call("restore", lane, place.snapshot)
        else:
            frame, total, ended = self._call(
                "repeat", lane, seed_pairs(place.trail), self._actions.actions(place.trail)
            )
            self.repeated += place.steps
            if ended:
                raise self._astray(place, "ended the episode early")
            for key, expected in self._env.codec.spec.newest_frame(rows.obs).items():
                if not np.array_equal(frame[key][0], expected[lane]):
                    raise self._astray(place, f"led to another observation {key!r}")
            self._require_total(place, total)
        if seed is not None:
            self._call("reseed", lane, seed)

    def _require_total(self, place: Place, total: float) -> None:
        if not math.isclose(total, place.earned, rel_tol=1e-6, abs_tol=1e-6):
            raise self._astray(place, f"earned {total:g} in place of {place.earned:g}")

    def _astray(self, place: Place, difference: str) -> Astray:
        return Astray(
            f"{self._name} does not return to the same state: repeating {place.steps:,} actions from the reset with "
            f"seed {seed_pairs(place.trail)[0][1]} {difference}",
            "draw all its chance from self.np_random, and let reset(seed=...) clear all that it remembers",
            "make snapshot() hold all that step reads" if self._has_snapshots else "",
        )

    def _snapshot(self, lane: int) -> bytes:
        return self._call("snapshot", lane)

    def _call(self, method: str, lane: int, *arguments: Any) -> Any:
        try:
            return getattr(self._backend, method)(int(lane), *arguments)
        except LaneError as error:
            raise TrainingError(f"{self._name} {error.problem}", error.fix) from error.__cause__

    def _deflated(self, row: bytes) -> bytes:
        return zlib.compress(row, 1) if self._packer.record.itemsize > _WORTH_COMPRESSING else row

    def _inflated(self, row: bytes) -> bytes:
        return zlib.decompress(row) if self._packer.record.itemsize > _WORTH_COMPRESSING else row

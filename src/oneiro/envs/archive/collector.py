"""The `Collector` of an algorithm that asks for an archive. Its work runs as Python, on any environment."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from oneiro.core.archive import ArchivePlan, Attempt, Place
from oneiro.core.errors import OneiroError, warn
from oneiro.core.interfaces import Policy, PyTree, Setup
from oneiro.core.step import Action, Array, Step
from oneiro.envs.archive.archive import Archive, held_size
from oneiro.envs.archive.cells import CellKeys
from oneiro.envs.archive.compiled_ground import CompiledGround
from oneiro.envs.archive.ground import Ground
from oneiro.envs.archive.host_ground import Astray, HostGround
from oneiro.envs.archive.journeys import Journey, Visits, setting_out
from oneiro.envs.archive.packing import ActionPacker, Arrays, shortened, store_places, stored_places
from oneiro.envs.backend import Returning
from oneiro.envs.compiled import CompiledEnv
from oneiro.envs.host import HostEnv
from oneiro.envs.seeds import next_seeds
from oneiro.envs.sources import Acted, PythonSource, Tally, Work
from oneiro.envs.tasks.referee import earned

NOVELTY = "novelty"
"""The name of the bonus among the sources of reward."""


class ArchiveCollector:
    """Also the `Explorer` that its sources offer."""

    replay: Any = None

    def __init__(
        self, env: HostEnv | CompiledEnv, setup: Setup, plan: ArchivePlan, name: str, signals: Collection[str]
    ) -> None:
        self.setup, self.codec, self.archive, self.plan = setup, env.codec, Archive(plan), plan
        self._keys, self._packer = CellKeys(plan.cells, setup.spec, signals), ActionPacker(setup.spec)
        self._ground: Ground
        if isinstance(env, CompiledEnv):
            self._ground = CompiledGround(env, setup, returns=plan.returns)
        elif plan.returns and not isinstance(env.backend, Returning):
            raise OneiroError(
                f"{name} steps its lanes together, so one of them cannot return to a cell",
                "set env.batched=false, or in place of a vector environment give a callable that makes one environment",
            )
        else:
            self._ground = HostGround(env, name, returns=plan.returns)
        if plan.curriculum and setup.lanes < 2:
            raise OneiroError("a curriculum needs one lane for itself and one for whole episodes", "raise algo.lanes")
        self._pupils = min(max(round(plan.curriculum * setup.lanes), 1), setup.lanes - 1) if plan.curriculum else 0
        # Lanes that never leave their episodes are saved as any others are.
        self._plain = env if isinstance(env, HostEnv) and not plan.returns else None
        self._seed = self._draws = 0
        self.attempts: list[Attempt] = []

    @property
    def current(self) -> Step:
        return self._ground.current

    @property
    def best(self) -> Place | None:
        return self.archive.best

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self._ground.start(seeds)
        self._seed = self._seed or int(seeds[0])
        self._trails = [setting_out(None, seed) for seed in seeds]
        self.began, self._visits = np.full(len(seeds), -1), Visits(len(seeds))

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        self._starts: Sequence[Place | None] = [None] * self.setup.lanes
        self._tally, self.attempts, repeated = Tally(), [], self._ground.repeated
        source = PythonSource(self._act, self.setup, progress, self.replay, explorer=self)
        state, metrics, _ = source.run(work, state)
        repeated = self._ground.repeated - repeated
        tally = self._tally._replace(rows=self._tally.rows + repeated, steps=self._tally.steps + repeated)
        metrics |= {"archive/cells": len(self.archive.cells), "archive/megabytes": self.archive.size / 1e6}
        if self.plan.returns:
            metrics |= {"archive/repeated_share": repeated / max(tally.steps, 1)}
        if best := self.best:
            metrics |= {"archive/best_return": best.earned, "archive/best_length": best.steps}
        return state, metrics, tally

    def actions(self, place: Place) -> Action:
        return self._packer.actions(place.trail)

    def draw(self, count: int) -> Sequence[Place | None]:
        self._draws += 1
        return self.archive.draw(np.random.default_rng([self._seed, self._draws]), count)

    def send(self, places: Sequence[Place | None], now: Array | bool = False) -> None:
        self._starts, rows = places, self.current
        leaving = np.flatnonzero(np.broadcast_to(now, len(places))).tolist()
        if not (moved := {lane: place for lane in leaving if (place := places[lane])}):
            return
        seeds, totals = next_seeds(rows.extras["seed"]), earned(rows)
        self._ground.put(moved, seeds)
        for lane, place in moved.items():
            if self.began[lane] >= 0 and not rows.last[lane]:
                self.attempts.append(Attempt(int(self.began[lane]), float(totals[lane]), ended=False))
            self._trails[lane], self.began[lane] = setting_out(place, seeds[lane]), place.steps
            self._visits.forget(lane)

    def route(self) -> Sequence[Place]:
        if self.archive.route or not (best := self.best):
            return self.archive.route
        seeds, route = next_seeds(self.current.extras["seed"]), list[Place]()
        stride = 1
        for step, _ in enumerate(self._ground.walk(best)):
            if self.current.last[0] or step % stride or step == best.steps:
                continue
            trail = shortened(best.trail, step, best.steps)
            route.append(Place(trail, step, float(earned(self.current)[0]), False, *self._ground.here()[0]))
            if len(route) > 1 and len(route) * held_size(route[-1]) > self.archive.bound:
                route, stride = route[::2], 2 * stride
        self.archive.follow(route)
        self.start(seeds)
        return route

    def warn_if_fruitless(self) -> None:
        if self.plan.returns and not self.plan.curriculum and not self.best:
            warn(
                f"the search found no trail: within {self.plan.longest:,} steps, no episode ended or earned above 0; "
                "raise the budget or algo.longest, or choose other algo.cells"
            )

    def save(self) -> Arrays:
        counts = np.array([self._seed, self._draws, self._ground.returns])
        saved = {"counts": counts, "began": self.began.copy()} | self._visits.save()
        if self._plain:
            return saved | self._plain.save()
        rows = self.current
        lanes = zip(self._trails, rows.extras["elapsed"], earned(rows), rows.last, self._ground.here(), strict=True)
        places = [Place(trail, steps, total, ended, *kept) for trail, steps, total, ended, kept in lanes]
        return saved | {"seed": rows.extras["seed"]} | store_places("lanes", places)

    def restore(self, saved: Arrays) -> bool:
        self._seed, self._draws, self._ground.returns = saved["counts"].tolist()
        self.start(next_seeds(saved["seed"]))
        if self._plain and not self._plain.restore(saved):
            return False
        if not self._plain:
            places = stored_places("lanes", saved)
            try:
                self._ground.put(dict(enumerate(places)), None)
            except Astray:
                self.start(next_seeds(saved["seed"]))
                return False
            self._trails = [place.trail for place in places]
        self.began = saved["began"].copy()
        self._visits.restore(saved)
        return True

    def _act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        if self._pupils:
            is_over = self.current.extras["elapsed"] - np.maximum(self.began, 0) >= self.plan.curriculum_length
            self.send([*self.draw(self._pupils), *[None] * (self.setup.lanes - self._pupils)], now=is_over)
        carry, rollout = self._ground.act(policy, carry, length, self._starts, self._claim)
        journey = Journey(rollout, self._trails, self._starts, self._packer)
        if not self.archive.route:
            rollout = self._enter(rollout, journey)
        if self.plan.returns:
            self._trails = [journey.trail(length, lane) for lane in range(self.setup.lanes)]

        began = np.where(journey.opened, [place.steps if place else -1 for place in self._starts], self.began)
        self.began, over = began[-1], rollout.last[1:] & (began[1:] >= 0)
        self.attempts += map(Attempt, began[1:][over].tolist(), journey.earned[1:][over].tolist(), over[over].tolist())
        extras = {key: value[1:] for key, value in rollout.extras.items()}
        self._tally = self._tally.add(Step({}, {}, None, rollout.first[1:], rollout.last[1:] & ~over, None, extras))
        return carry, rollout, None

    def _claim(self, rows: Step, offset: int) -> list[int]:
        if self.archive.route or not self.plan.returns:
            return []
        keys, totals, steps = self._keys(rows), earned(rows), rows.extras["elapsed"]
        # Staying in a cell for nothing is never a better way to it.
        hopeful = ~rows.last & (steps <= self.plan.longest)
        hopeful[1:] &= rows.first[1:] | (keys[1:] != keys[:-1]) | (totals[1:] > totals[:-1])
        return self.archive.claim(offset + np.flatnonzero(hopeful), keys[hopeful], totals[hopeful], steps[hopeful])

    def _enter(self, rollout: Step, journey: Journey) -> Step:
        """Take a rollout into the archive, and return it with its bonus."""

        def places_at(rows: list[int]) -> list[Place]:
            kept = zip(rows, self._ground.keep(rows), strict=True)
            return [journey.place(*divmod(row, self.setup.lanes), *each) for row, each in kept]

        bonus, sums = self._visits.count(self.archive, self._keys(rollout), rollout.first, self.plan.novelty)
        self.archive.settle(places_at)
        if self.plan.returns:
            self.archive.best = journey.best(self.best, self.plan.longest)
        if not self.plan.novelty:
            return rollout
        extras = rollout.extras | {f"reward/{NOVELTY}": sums.astype(np.float32)}
        return rollout._replace(reward=rollout.reward + bonus.astype(np.float32), extras=extras)

"""Hand an algorithm batches of recordings, as a collector hands it an environment."""

import functools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Advance, PyTree, Setup, WindowPlan
from oneiro.core.step import Step
from oneiro.data.recordings import Recordings
from oneiro.envs.sources import Tally, compiled
from oneiro.numerics.sharding import replicate

_AHEAD = 2


class Feed:
    """A `DataSource`. Batch n follows from the seed and n alone, so those two numbers are the position in the data."""

    replay = None

    def __init__(self, recordings: Recordings, plan: WindowPlan, setup: Setup) -> None:
        self.setup, self.progress = setup, np.float32(0)
        self._digest = np.frombuffer(bytes.fromhex(recordings.digest), np.uint8)
        self._sampler, self._usual, self._plan = functools.cache(recordings.sampler), plan, plan
        self._worker = ThreadPoolExecutor(1, "oneiro-batches")
        self._coming: deque[Future[Step]] = deque()
        self._seed = self._drawn = 0

    def start(self, seeds: np.ndarray) -> None:
        self._seed, self._drawn = int(seeds[0]), 0

    def run(self, work: Advance, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        before, self.progress = self._drawn, np.float32(progress)
        state, result = work(state, self)
        updates = self._drawn - before
        return replicate(state, self.setup.mesh), jax.tree.map(np.asarray, result), Tally(updates, updates)

    def draw(self, plan: WindowPlan | None = None) -> Step:
        if (plan := plan or self._usual) != self._plan:
            self._plan = plan
            self._coming.clear()
        for number in range(self._drawn + len(self._coming), self._drawn + _AHEAD + 1):
            self._coming.append(self._worker.submit(self._batch, plan, number))
        self._drawn += 1
        return self._coming.popleft().result()

    def call(self, update: Callable[..., Any], *arrays: PyTree) -> Any:
        return compiled(update, len(arrays), self.setup.compiler_options)(*arrays, self.setup, self.progress)

    def save(self) -> dict[str, np.ndarray]:
        return {"seed": np.array(self._seed), "batches": np.array(self._drawn), "digest": self._digest}

    def check(self, saved: dict[str, np.ndarray]) -> None:
        if not np.array_equal(saved["digest"], self._digest):
            raise OneiroError(
                "the recordings are not those that this run began with",
                "give the original ones as data.path=..., or start a new run on these",
            )

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        self._seed, self._drawn = int(saved["seed"]), int(saved["batches"])
        return True

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _batch(self, plan: WindowPlan, number: int) -> Step:
        return self._sampler(plan)(np.random.default_rng([self._seed, number]))

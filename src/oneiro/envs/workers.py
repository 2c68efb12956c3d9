"""Lanes spread over worker processes. Each is a fresh interpreter, since JAX does not survive a fork."""

from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.spaces import from_json
from oneiro.core.step import Action
from oneiro.envs import wire
from oneiro.envs.backend import Arrival, Outcome
from oneiro.envs.codec import Codec
from oneiro.envs.faults import HUNG_FIX, LaneError
from oneiro.envs.remote.child import Child, Interpreter
from oneiro.envs.settings import EnvSettings


class Workers:
    """A `Backend`, and a `Returning` one."""

    def __init__(self, factory: Callable[[], Any], settings: EnvSettings, lanes: int) -> None:
        self.lanes = lanes
        try:
            # Python has no other way to hand a function to a child. Nothing pickled comes back or is stored.
            job = np.frombuffer(cloudpickle.dumps((factory, settings)), np.uint8)
        except Exception as error:
            raise OneiroError(
                f"the environment cannot be sent to a worker: {error}",
                "create its resources inside the callable, or set env.workers=0",
            ) from error
        shares = np.array_split(np.arange(lanes), min(settings.workers, lanes))
        self._workers: list[_Worker] = []
        try:
            self._workers.extend(_Worker(slice(int(share[0]), int(share[-1]) + 1)) for share in shares)
            for worker in self._workers:
                worker.greet(settings.worker_timeout)
            for worker in self._workers:
                worker.send([job, worker.lanes.stop - worker.lanes.start])
            ready = [worker.answer() for worker in self._workers]
            for worker in self._workers:
                worker.allow(settings.worker_timeout)
            self.codec = Codec(from_json(ready[0]["obs"]), from_json(ready[0]["action"]), settings)
        except BaseException:
            self.close()
            raise

    def advance(self, commands: list[int], action: Action) -> Outcome:
        for worker in self._workers:
            share = {key: np.asarray(value[worker.lanes]) for key, value in action.items()}
            worker.send([commands[worker.lanes], share])
        parts = [worker.answer()["outcome"] for worker in self._workers]
        return wire.to_outcome({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})

    def snapshot(self, lane: int) -> bytes:
        return self._ask("snapshot", lane).tobytes()

    def restore(self, lane: int, snapshot: bytes) -> None:
        self._ask("restore", lane, np.frombuffer(snapshot, np.uint8))

    def reseed(self, lane: int, seed: int) -> None:
        self._ask("reseed", lane, seed)

    def repeat(self, lane: int, seeds: Sequence[tuple[int, int]], actions: Action) -> Arrival:
        return Arrival(*self._ask("repeat", lane, seeds, actions))

    def _ask(self, method: str, lane: int, *arguments: Any) -> Any:
        worker = next(worker for worker in self._workers if lane < worker.lanes.stop)
        worker.send([method, [lane - worker.lanes.start, *arguments]])
        return worker.answer()["result"]

    def close(self) -> None:
        for worker in self._workers:
            worker.hang_up()
        for worker in self._workers:
            worker.end()


class _Worker(Child):
    def __init__(self, lanes: slice) -> None:
        self.lanes = lanes
        super().__init__(
            f"the worker for lanes {lanes.start} to {lanes.stop - 1}",
            "oneiro.envs.worker_main:serve",
            Interpreter(),
            if_hung=HUNG_FIX,
            if_dead="set env.workers=0 to see it fail here",
        )

    def answer(self) -> dict[str, Any]:
        message = self.receive()
        if "refusal" in message:
            raise OneiroError(message["refusal"])
        if "lane" in message:
            raise LaneError(self.lanes.start + message["lane"], message["problem"], message["fix"])
        return message

"""Runs that differ only in their seeds, advanced as one program under `vmap`.

Each run has a thread and an ordinary trainer, and only one thread works at a time. When every one waits for its next
advance, the last to arrive makes them all. A run keeps its place in the batch and the batch keeps its size, with
copies in the empty places, so that a run's numbers never depend on which others are there.
"""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.errors import TrainingError, describe
from oneiro.core.interfaces import Metrics, PyTree, Stage
from oneiro.envs.collection import CompiledCollector
from oneiro.envs.compiled_faults import raise_fault
from oneiro.envs.sources import Tally, Work
from oneiro.runs import machine
from oneiro.runs.rig import Rig
from oneiro.runs.supervision import Alone, Seat

Result = TypeVar("Result")
Seating = Callable[[Rig, PyTree], Seat]

_COPIES = 4
"""Of all that a run holds: in the batch, as its result, with the run for a checkpoint, and room to work."""

_ON_A_CORE = 4
"""XLA spreads small products over a CPU's cores badly, so there the batch is cut into blocks that run side by side."""

_stack = jax.jit(lambda trees: jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees))
_pick = jax.jit(lambda batch, place: jax.tree.map(lambda x: x[place], batch))


def can_join(rig: Rig) -> bool:
    """Whether each advance is one program on one device, and no clock steers the run."""
    home, recipe = rig.replay_home, rig.recipe
    if not isinstance(rig.source, CompiledCollector) or rig.source.setup.mesh or recipe.minutes:
        return False
    return home is None or home.on_device


def run_together(size: int, runs: Mapping[int, Callable[[Seating], Result]]) -> dict[int, Result]:
    """Call each function with what seats its run at that place among `size`, and return their results."""
    cohort = _Cohort(size, set(runs))
    with cohort.launchers, ThreadPoolExecutor(len(runs)) as threads:
        results = {place: threads.submit(cohort.attend, place, run) for place, run in runs.items()}
        while wait(results.values(), timeout=0.2).not_done:
            pass  # Only this thread runs signal handlers, and not while it is blocked.
    return {place: result.result() for place, result in results.items()}


class _Cohort:
    def __init__(self, size: int, places: set[int]) -> None:
        self.size = size
        self.turn = threading.Condition()
        self._expected = places
        """Those that may yet ask for an advance."""
        self._waiting: dict[int, _Member] = {}
        self._inside: dict[int, _Member] = {}
        """Those whose latest arrays are in the batch."""
        self._blocks: dict[int, PyTree] = {}
        """The parts of the batch that hold any run, by their first place."""
        self.launchers = ThreadPoolExecutor(size)
        self._first: Rig | None = None
        self._works: dict[str, Work] = {}
        self._compiled: set[Work] = set()

    def attend(self, place: int, run: Callable[[Seating], Result]) -> Result:
        with self.turn:
            try:
                return run(partial(self._seat, place))
            finally:
                self._dismiss(place)

    def wait_for_advance(self, member: "_Member") -> None:
        self._waiting[member.place] = member
        self._serve()
        self.turn.wait_for(lambda: member.place not in self._waiting)

    def leave(self, place: int) -> None:
        """Wait for the others, so that one run's evidence is not counted in their training time."""
        self._dismiss(place)
        self.turn.wait_for(lambda: not self._expected)
        self._blocks, self._inside = {}, {}

    def arrays_of(self, place: int) -> PyTree:
        return _pick(self._blocks[place - place % self._width], place % self._width)

    def _seat(self, place: int, rig: Rig, state: PyTree) -> Seat:
        source: Any = rig.source
        if not can_join(rig) or not self._fits((state, source.position, source.replay)):
            self._dismiss(place)
            return Alone(rig, state)
        if self._first is None:
            self._first, options = rig, dict(source.setup.compiler_options)
            blocks = -(-self.size // _ON_A_CORE) if jax.default_backend() == "cpu" else 1
            self._width = -(-self.size // blocks)
            self._program = jax.jit(
                lambda work, *arrays: jax.vmap(partial(source.traced, work))(*arrays),
                static_argnums=0,
                donate_argnums=3,
                compiler_options=options,
            )
        own, shared = (each.selector and each.selector.evaluator for each in (rig, self._first))
        if isinstance(own, CompiledCollector) and isinstance(shared, CompiledCollector):
            own.share_programs(shared)
        return _Member(self, place, source, state)

    def _fits(self, arrays: PyTree) -> bool:
        return _COPIES * self.size * sum(x.nbytes for x in jax.tree.leaves(arrays)) <= machine.device_memory()

    def _dismiss(self, place: int) -> None:
        self._expected.discard(place)
        self._serve()
        self.turn.notify_all()

    def _serve(self) -> None:
        """Once all are waiting, advance those in the earliest stage: seeds may leave one an advance apart."""
        if not self._waiting or self._waiting.keys() != self._expected:
            return
        for member in self._waiting.values():
            self._works.setdefault(member.stage.name, member.stage.advance)
        name = min((member.stage.name for member in self._waiting.values()), key=list(self._works).index)
        group = {place: member for place, member in self._waiting.items() if member.stage.name == name}
        try:
            answers = self._advance(self._works[name], group)
        except Exception as error:
            failure = TrainingError(f"training seeds together failed with {describe(error)}", "try --together 1")
            answers = dict.fromkeys(group, failure)
        for place, answer in answers.items():
            self._waiting.pop(place).answer = answer
        self.turn.notify_all()

    def _advance(self, work: Work, group: dict[int, "_Member"]) -> dict[int, Any]:
        spare, width = group[min(group)], self._width
        starts = sorted({place - place % width for place in group})
        filled = {start: [group.get(start + offset, spare) for offset in range(width)] for start in starts}
        if group.keys() != self._inside.keys():
            for member in self._inside.values():
                member.fetch()
            self._blocks = {start: _stack([member.fetch() for member in filled[start]]) for start in starts}
        self._inside = group
        for member in group.values():
            member.let_go()

        def launch(start: int) -> dict[int, PyTree]:
            progress = np.array([member.progress for member in filled[start]], np.float32)
            *self._blocks[start], fetched = self._program(work, *self._blocks[start], progress)
            leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, fetched))
            return {
                start + offset: jax.tree.unflatten(structure, [x[offset] for x in leaves]) for offset in range(width)
            }

        # Launched at once, the first calls would each compile the program.
        apply: Any = self.launchers.map if work in self._compiled else map
        answers = {place: answer for block in apply(launch, starts) for place, answer in block.items()}
        self._compiled.add(work)
        return {place: answers[place] for place in group}


class _Member:
    """A `Seat` whose arrays stay in the batch until they are asked for."""

    def __init__(self, cohort: _Cohort, place: int, source: CompiledCollector, state: PyTree) -> None:
        self.place, self.together = place, cohort.size
        self.answer: Any = None
        self._cohort, self._source, self._state = cohort, source, state
        self._is_current = True

    @property
    def state(self) -> PyTree:
        return self.fetch()[0]

    def advance(self, stage: Stage, progress: float) -> tuple[Metrics, Tally]:
        self.stage, self.progress = stage, progress
        self._cohort.wait_for_advance(self)
        if isinstance(self.answer, Exception):
            raise self.answer
        metrics, tally, fault = self.answer
        raise_fault(fault, self._source.current, self._source.setup.spec)
        return metrics, tally

    def leave(self) -> None:
        self.fetch()
        self._cohort.leave(self.place)

    def fetch(self) -> PyTree:
        source = self._source
        if not self._is_current:
            self._state, source.position, source.replay = self._cohort.arrays_of(self.place)
            self._is_current = True
        return self._state, source.position, source.replay

    def let_go(self) -> None:
        self._is_current, self._state, self._source.replay = False, None, None

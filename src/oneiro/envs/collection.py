"""Collect experience: a `scan` over a compiled environment, or a Python loop over a host one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.interfaces import Policy, PyTree, Setup
from oneiro.core.replay import Replay
from oneiro.core.step import Action, Array, Step
from oneiro.envs.acting import HostActor
from oneiro.envs.codec import Codec
from oneiro.envs.compiled import CompiledEnv, Position
from oneiro.envs.compiled_faults import raise_fault
from oneiro.envs.host import HostEnv
from oneiro.envs.sources import Acted, PythonSource, Tally, TracedSource, Work
from oneiro.numerics.sharding import replicate, spread
from oneiro.numerics.trees import fill_tree, name_leaves

_gathered = jax.jit(replicate, static_argnums=1)


class Collector(Protocol):
    """Holds an environment's position between pieces of work."""

    setup: Setup
    codec: Codec
    replay: Any
    """The replay that collected rows join, or None. It is given once the environment has started."""

    @property
    def current(self) -> Step:
        """The row that each lane stands at."""

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        """Start one episode in each lane. `once` says that no later episode will be looked at."""

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        """Call `work(state, source)`; return the new state, its other result in NumPy, and a tally."""

    def save(self) -> dict[str, np.ndarray]: ...

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        """Return to a saved position, or start new episodes and return False."""


class CompiledCollector:
    """A `Collector` that compiles each piece of work whole, collection and updates together, if its replay allows."""

    def __init__(self, env: CompiledEnv, setup: Setup) -> None:
        self._env, self.setup, self.codec = env, setup, env.codec
        self.replay: Any = None
        self._reset = jax.jit(lambda seeds: spread(env.reset(seeds), setup.mesh))
        options = dict(setup.compiler_options)
        self._run = jax.jit(self.traced, static_argnums=0, donate_argnames="replay", compiler_options=options)

    @property
    def current(self) -> Step:
        return self.position.step

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self.position = self._reset(seeds)

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        if self.replay and self.replay.xp is np:
            return PythonSource(self._act, self.setup, progress, self.replay).run(work, state)
        state, self.replay, result, tally = self._run_whole(work, state, self.replay, progress)
        return state, result, tally

    def save(self) -> dict[str, np.ndarray]:
        return name_leaves(_gathered(self.position, self.setup.mesh) if self.setup.mesh else self.position)

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        template = self._reset.eval_shape(np.zeros(self.setup.lanes, np.int32))
        self.position = spread(fill_tree(template, saved), self.setup.mesh)
        return True

    def share_programs(self, other: "CompiledCollector") -> None:
        """Use the compiled programs of a collector whose environment and setup are the same."""
        self._reset, self._run = other._reset, other._run

    def _act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        (_, carry), _, rows, _ = self._run_whole(_ActOnly(length), (policy, carry), None, 0)
        return carry, *rows

    def _run_whole(self, work: Work, state: PyTree, replay: Replay | None, progress: float) -> PyTree:
        state, self.position, replay, fetched = self._run(work, state, self.position, replay, np.float32(progress))
        result, tally, fault = jax.tree.map(np.asarray, fetched)
        raise_fault(fault, self.current, self.setup.spec)
        return state, replay, result, tally

    def traced(self, work: Work, state: PyTree, position: Position, replay: Replay | None, progress: Array) -> PyTree:
        tally, mesh = jax.tree.map(lambda zero: jnp.zeros((), type(zero)), Tally.before(position.step)), self.setup.mesh
        source = TracedSource(self._env, self.setup, progress, (position, tally, jnp.full(4, -1), replay))
        state, result = work(state, source)
        position, tally, fault, replay = source.cursor
        return replicate(state, mesh), spread(position, mesh), *replicate((replay, (result, tally, fault)), mesh)


@dataclass(frozen=True)
class _ActOnly:
    length: int

    def __call__(self, state: tuple[Policy, PyTree], source: Any) -> PyTree:
        carry, *rows = source.act(*state, self.length)
        return (None, carry), rows


class HostCollector:
    """A `Collector` whose work runs as Python, with one call of the policy for each row."""

    def __init__(self, env: HostEnv, setup: Setup) -> None:
        self._env, self.setup, self.codec = env, setup, env.codec
        self.replay: Any = None
        self.save, self.restore = env.save, env.restore

    @property
    def current(self) -> Step:
        return self._env.current

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self._env.reset(seeds, once=once)

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        return PythonSource(self._act, self.setup, progress, self.replay).run(work, state)

    def _act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        keeps_carry = bool(self.replay and self.replay.plan.keeps_carry)
        return act_on_host(self._env.current, self._env.step, policy, carry, length, keeps_carry=keeps_carry)


def act_on_host(
    start: Step,
    step: Callable[[Action], Step],
    policy: Policy,
    carry: PyTree,
    length: int,
    *,
    keeps_carry: bool = False,
) -> Acted:
    rows, carries = [start], []
    actor = HostActor(policy, carry, rows[0].extras["seed"], rows[0].extras["elapsed"], length)
    for _ in range(length):
        rows.append(step(actor.act(rows[-1])))
        carries.append(actor.carry)
    return actor.carry, _stacked(rows), _stacked(carries) if keeps_carry else None


def _stacked(rows: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *column: np.array(column), *rows)


def make_collector(env: HostEnv | CompiledEnv, setup: Setup) -> Collector:
    return HostCollector(env, setup) if isinstance(env, HostEnv) else CompiledCollector(env, setup)

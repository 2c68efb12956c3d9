"""Collect experience: a `scan` over a compiled environment, or a Python loop over a host one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from oneiro.core.interfaces import Metrics, Policy, PyTree, Replay, Setup, Source, State
from oneiro.core.step import Array, Step
from oneiro.envs.acting import HostActor, draw_noise
from oneiro.envs.compiled import CompiledEnv, Position
from oneiro.envs.compiled_faults import first_fault, raise_fault
from oneiro.envs.host import HostEnv
from oneiro.numerics.sharding import replicate, spread
from oneiro.numerics.trees import fill_tree, name_leaves

Work = Callable[[Any, Source], tuple[Any, Any]]
Acted = tuple[PyTree, Step, PyTree]
"""The policy's final carry, the rows, and its carry after each row that it acted on."""


class Tally(NamedTuple):
    """Sums over the transitions made and the episodes finished."""

    rows: Array = 0
    """Transitions, and the moves from one episode to the next."""
    steps: Array = 0
    episodes: Array = 0
    returns: Array = 0.0
    lengths: Array = 0.0

    def add(self, rows: Step) -> "Tally":
        return Tally(
            self.rows + rows.first.size,
            self.steps + (~rows.first).sum(),
            self.episodes + rows.last.sum(),
            self.returns + (rows.last * rows.extras["score"]).sum(),
            self.lengths + (rows.last * rows.extras["elapsed"]).sum(),
        )


class Collector(Protocol):
    """Holds an environment's position between pieces of work."""

    setup: Setup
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


class _CompiledSource:
    """The `Source` for one trace. Collecting moves its position, tally, fault and replay forward."""

    def __init__(self, env: CompiledEnv, setup: Setup, progress: Array, cursor: PyTree) -> None:
        self._env, self.setup, self.progress, self.cursor = env, setup, progress, cursor

    @property
    def replay(self) -> Replay:
        return self.cursor[3]

    def collect(self, policy: Policy, carry: PyTree, length: int) -> tuple[PyTree, Step]:
        return _remember(self.replay, *self.act(policy, carry, length))

    def act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        def once(loop: tuple[PyTree, Position], noise: PyTree) -> tuple[tuple[PyTree, Position], PyTree]:
            carry, action, _ = policy(loop[0], loop[1].step, noise)
            position = spread(self._env.step(loop[1], action), self.setup.mesh)
            return (carry, position), (position.step, carry)

        start, tally, fault, replay = self.cursor
        noise = draw_noise(policy, start.step.extras["seed"], start.step.extras["elapsed"], length)
        (carry, position), (rows, carries) = lax.scan(once, (carry, start), noise)
        rollout = jax.tree.map(lambda head, tail: jnp.concatenate([head[None], tail]), start.step, rows)
        fault = jnp.where(fault[0] < 0, first_fault(rollout, self.setup.spec), fault)
        self.cursor = (position, tally.add(rows), fault, replay)
        return carry, rollout, carries

    def call(self, update: Callable[..., Any], *arrays: PyTree) -> Any:
        return update(*arrays, self.setup, self.progress)

    def repeat(self, advance: Work, state: State, times: int) -> tuple[State, Metrics]:
        def once(loop: PyTree, _: None) -> tuple[PyTree, Metrics]:
            source = _CompiledSource(self._env, self.setup, self.progress, loop[1])
            state, metrics = advance(loop[0], source)
            return (state, source.cursor), metrics

        if times == 1:
            return advance(state, self)
        (state, self.cursor), metrics = lax.scan(once, (state, self.cursor), length=times)
        return state, jax.tree.map(jnp.mean, metrics)


class _PythonSource:
    """The `Source` for work that runs as Python, because the environment or the replay is on the host."""

    def __init__(
        self, act: Callable[[Policy, PyTree, int], Acted], setup: Setup, progress: float, replay: Replay
    ) -> None:
        self._act, self.setup, self.progress, self.replay = act, setup, np.float32(progress), replay
        self._tally = Tally()

    def run(self, work: Work, state: PyTree) -> tuple[PyTree, PyTree, Tally]:
        state, result = work(state, self)
        return replicate(state, self.setup.mesh), jax.tree.map(np.asarray, result), self._tally

    def collect(self, policy: Policy, carry: PyTree, length: int) -> tuple[PyTree, Step]:
        carry, rollout = _remember(self.replay, *self._act(policy, carry, length))
        self._tally = self._tally.add(jax.tree.map(lambda x: x[1:], rollout))
        return carry, rollout

    def call(self, update: Callable[..., Any], *arrays: PyTree) -> Any:
        return _compiled(update, len(arrays), self.setup.compiler_options)(*arrays, self.setup, self.progress)

    def repeat(self, advance: Work, state: State, times: int) -> tuple[State, Metrics]:
        history = []
        for _ in range(times):
            state, metrics = advance(state, self)
            history.append(jax.tree.map(np.asarray, metrics))
        return state, jax.tree.map(lambda *values: np.mean(values), *history)


@functools.lru_cache(maxsize=16)
def _compiled(update: Callable[..., Any], setup_index: int, options: tuple) -> Callable[..., Any]:
    return jax.jit(update, static_argnums=setup_index, compiler_options=dict(options))


def _remember(replay: Replay | None, carry: PyTree, rollout: Step, carries: PyTree) -> tuple[PyTree, Step]:
    if replay:
        replay.add(jax.tree.map(lambda x: x[:-1], rollout), carries)
    return carry, rollout


class CompiledCollector:
    """A `Collector` that compiles each piece of work whole, collection and updates together, if its replay allows."""

    def __init__(self, env: CompiledEnv, setup: Setup) -> None:
        self._env, self.setup = env, setup
        self.replay: Any = None
        self._reset = jax.jit(lambda seeds: spread(env.reset(seeds), setup.mesh))
        options = dict(setup.compiler_options)
        self._run = jax.jit(self._traced, static_argnums=0, donate_argnames="replay", compiler_options=options)

    @property
    def current(self) -> Step:
        return self._position.step

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self._position = self._reset(seeds)

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        if self.replay and self.replay.xp is np:
            return _PythonSource(self._act, self.setup, progress, self.replay).run(work, state)
        state, self.replay, result, tally = self._run_whole(work, state, self.replay, progress)
        return state, result, tally

    def save(self) -> dict[str, np.ndarray]:
        return name_leaves(self._position)

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        template = self._reset.eval_shape(np.zeros(self.setup.lanes, np.int32))
        self._position = spread(fill_tree(template, saved), self.setup.mesh)
        return True

    def _act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        (_, carry), _, rows, _ = self._run_whole(_ActOnly(length), (policy, carry), None, 0)
        return carry, *rows

    def _run_whole(self, work: Work, state: PyTree, replay: Replay | None, progress: float) -> PyTree:
        state, self._position, replay, fetched = self._run(work, state, self._position, replay, np.float32(progress))
        result, tally, fault = jax.tree.map(np.asarray, fetched)
        raise_fault(fault, self.current, self.setup.spec)
        return state, replay, result, tally

    def _traced(self, work: Work, state: PyTree, position: Position, replay: Replay | None, progress: Array) -> PyTree:
        tally, mesh = jax.tree.map(lambda zero: jnp.zeros((), type(zero)), Tally()), self.setup.mesh
        source = _CompiledSource(self._env, self.setup, progress, (position, tally, jnp.full(4, -1), replay))
        state, result = work(state, source)
        position, tally, fault, replay = source.cursor
        return replicate(state, mesh), spread(position, mesh), replicate(replay, mesh), (result, tally, fault)


@dataclass(frozen=True)
class _ActOnly:
    length: int

    def __call__(self, state: tuple[Policy, PyTree], source: Any) -> PyTree:
        carry, *rows = source.act(*state, self.length)
        return (None, carry), rows


class HostCollector:
    """A `Collector` whose work runs as Python, with one call of the policy for each row."""

    def __init__(self, env: HostEnv, setup: Setup) -> None:
        self._env, self.setup = env, setup
        self.replay: Any = None
        self.save, self.restore = env.save, env.restore

    @property
    def current(self) -> Step:
        return self._env.current

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self._env.reset(seeds, once=once)

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        return _PythonSource(self._act, self.setup, progress, self.replay).run(work, state)

    def _act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        rows, carries = [self._env.current], []
        actor = HostActor(policy, carry, rows[0].extras["seed"], rows[0].extras["elapsed"], length)
        for _ in range(length):
            rows.append(self._env.step(actor.act(rows[-1])))
            carries.append(actor.carry)
        return actor.carry, _stacked(rows), _stacked(carries) if self.replay and self.replay.plan.keeps_carry else None


def _stacked(rows: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *column: np.array(column), *rows)


def make_collector(env: HostEnv | CompiledEnv, setup: Setup) -> Collector:
    return HostCollector(env, setup) if isinstance(env, HostEnv) else CompiledCollector(env, setup)

"""Collect experience: a `scan` over a compiled environment, or a Python loop over a host one."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from oneiro.core.interfaces import Metrics, Policy, PyTree, Setup, Source, State
from oneiro.core.spec import Spec
from oneiro.core.step import Array, Step
from oneiro.envs import faults
from oneiro.envs.acting import HostActor, draw_noise
from oneiro.envs.compiled import CompiledEnv, Position
from oneiro.envs.host import HostEnv
from oneiro.numerics.sharding import replicate, spread
from oneiro.numerics.trees import fill_tree, name_leaves

Work = Callable[[Any, Source], tuple[Any, Any]]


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

    @property
    def masked(self) -> bool:
        """Whether the environment gives action masks; known once it has started."""

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        """Start one episode in each lane. `once` says that no later episode will be looked at."""

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        """Call `work(state, source)`; return the new state, its other result in NumPy, and a tally."""

    def save(self) -> dict[str, np.ndarray]: ...

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        """Return to a saved position, or start new episodes and return False."""


class _CompiledSource:
    """The `Source` for one trace. Collecting moves its position, tally and fault forward."""

    def __init__(self, env: CompiledEnv, setup: Setup, progress: Array, cursor: PyTree) -> None:
        self._env, self.setup, self.progress, self.cursor = env, setup, progress, cursor

    def collect(self, policy: Policy, carry: PyTree, length: int) -> tuple[PyTree, Step]:
        def act(loop: tuple[PyTree, Position], noise: PyTree) -> tuple[tuple[PyTree, Position], Step]:
            carry, action, _ = policy(loop[0], loop[1].step, noise)
            position = spread(self._env.step(loop[1], action), self.setup.mesh)
            return (carry, position), position.step

        start, tally, fault = self.cursor
        noise = draw_noise(policy, start.step.extras["seed"], start.step.extras["elapsed"], length)
        (carry, position), rows = lax.scan(act, (carry, start), noise)
        rollout = jax.tree.map(lambda head, tail: jnp.concatenate([head[None], tail]), start.step, rows)
        fault = jnp.where(fault[0] < 0, _first_fault(rollout, self.setup.spec), fault)
        self.cursor = (position, tally.add(rows), fault)
        return carry, rollout

    def repeat(self, advance: Work, state: State, times: int) -> tuple[State, Metrics]:
        def once(loop: PyTree, _: None) -> tuple[PyTree, Metrics]:
            source = _CompiledSource(self._env, self.setup, self.progress, loop[1])
            state, metrics = advance(loop[0], source)
            return (state, source.cursor), metrics

        if times == 1:
            return advance(state, self)
        (state, self.cursor), metrics = lax.scan(once, (state, self.cursor), length=times)
        return state, jax.tree.map(jnp.mean, metrics)


def _checks(step: Step, spec: Spec) -> list[tuple[str, str, Array]]:
    """Return each way in which rows can be unusable: the problem, its fix, and where it holds."""
    numbers = [
        *((faults.BAD_ACTION, faults.DIVERGED_FIX, x) for x in step.prev_action.values()),
        *((faults.not_finite(key), faults.NOT_FINITE_FIX, x) for key, x in step.obs.items()),
        (faults.not_finite(None), faults.NOT_FINITE_FIX, step.reward),
    ]
    checks = [
        (problem, fix, ~jnp.isfinite(x).all(range(step.reward.ndim, x.ndim)))
        for problem, fix, x in numbers
        if x.dtype == np.float32
    ]
    for field in spec.obs:
        if field.kind == "discrete":
            flat = step.obs[field.key].reshape(*step.reward.shape, -1)
            outside = ((flat < 0) | (flat >= np.array(field.classes))).any(-1)
            checks.append((faults.outside_space(field.key), faults.OUTSIDE_SPACE_FIX, outside))
    if "action_mask" in step.extras:
        checks.append((faults.NO_ACTION, faults.NO_ACTION_FIX, ~step.extras["action_mask"].any(-1)))
    return checks


def _first_fault(rollout: Step, spec: Spec) -> Array:
    """Return the earliest failed check's index (-1 if none), its lane, its episode's step and seed."""
    failed = jnp.stack([where for _, _, where in _checks(rollout, spec)], -1)
    row, lane, check = jnp.unravel_index(failed.argmax(), failed.shape)
    episode = (rollout.extras[name][row, lane] for name in ("elapsed", "seed"))
    return jnp.stack([jnp.where(failed.any(), check, -1), lane, *episode])


class CompiledCollector:
    """A `Collector` that compiles each piece of work whole, collection and updates together."""

    def __init__(self, env: CompiledEnv, setup: Setup) -> None:
        self._env, self.setup = env, setup
        self._reset = jax.jit(lambda seeds: spread(env.reset(seeds), setup.mesh))
        self._run = jax.jit(self._traced, static_argnums=0)

    @property
    def masked(self) -> bool:
        return "action_mask" in self._position.step.extras

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self._position = self._reset(seeds)

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        state, self._position, fetched = self._run(work, state, self._position, np.float32(progress))
        result, tally, (check, lane, step, seed) = jax.tree.map(np.asarray, fetched)
        if check >= 0:
            problem, fix, _ = _checks(self._position.step, self.setup.spec)[check]
            raise faults.lane_failure(lane, step, seed, problem, fix)
        return state, result, tally

    def save(self) -> dict[str, np.ndarray]:
        return name_leaves(self._position)

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        template = self._reset.eval_shape(np.zeros(self.setup.lanes, np.int32))
        self._position = spread(fill_tree(template, saved), self.setup.mesh)
        return True

    def _traced(self, work: Work, state: PyTree, position: Position, progress: Array) -> PyTree:
        tally = jax.tree.map(lambda zero: jnp.zeros((), type(zero)), Tally())
        source = _CompiledSource(self._env, self.setup, progress, (position, tally, jnp.full(4, -1)))
        state, result = work(state, source)
        position, tally, fault = source.cursor
        return replicate(state, self.setup.mesh), spread(position, self.setup.mesh), (result, tally, fault)


class HostCollector:
    """A `Collector` and its own `Source`: work runs as Python, with one call of the policy for each row."""

    progress: Array

    def __init__(self, env: HostEnv, setup: Setup) -> None:
        self._env, self.setup = env, setup
        self.save, self.restore = env.save, env.restore

    @property
    def masked(self) -> bool:
        return "action_mask" in self._env.current.extras

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self._env.reset(seeds, once=once)

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        self.progress, self._tally = np.float32(progress), Tally()
        state, result = work(state, self)
        return replicate(state, self.setup.mesh), jax.tree.map(np.asarray, result), self._tally

    def collect(self, policy: Policy, carry: PyTree, length: int) -> tuple[PyTree, Step]:
        rows = [self._env.current]
        actor = HostActor(policy, carry, rows[0].extras["seed"], rows[0].extras["elapsed"], length)
        for _ in range(length):
            rows.append(self._env.step(actor.act(rows[-1])))
        rollout = jax.tree.map(lambda *column: np.array(column), *rows)
        self._tally = self._tally.add(jax.tree.map(lambda x: x[1:], rollout))
        return actor.carry, rollout

    def repeat(self, advance: Work, state: State, times: int) -> tuple[State, Metrics]:
        history = []
        for _ in range(times):
            state, metrics = advance(state, self)
            history.append(jax.tree.map(np.asarray, metrics))
        return state, jax.tree.map(lambda *values: np.mean(values), *history)


def make_collector(env: HostEnv | CompiledEnv, setup: Setup) -> Collector:
    return HostCollector(env, setup) if isinstance(env, HostEnv) else CompiledCollector(env, setup)

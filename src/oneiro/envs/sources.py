"""The two `Source`s: one for work that is traced into a single program, one for work that runs as Python."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from oneiro.core.abilities import loops_over_lanes
from oneiro.core.interfaces import Metrics, Policy, PyTree, Setup, Source, State
from oneiro.core.replay import Replay
from oneiro.core.step import Array, Step, is_report, without_reports
from oneiro.envs.acting import draw_noise
from oneiro.envs.compiled import CompiledEnv, Position
from oneiro.envs.compiled_faults import first_fault
from oneiro.envs.tasks.referee import FAILURE, SUCCESS, TIMEOUT
from oneiro.numerics.sharding import in_shares, replicate, spread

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
    totals: dict[str, Array] = {}  # noqa: RUF012
    """By the name of a metric, what a task reported at the ends of episodes."""

    @classmethod
    def before(cls, step: Step) -> "Tally":
        """Return zeros with a place for all that rows like `step` add."""
        return cls(totals=dict.fromkeys(_reported(step), 0.0))

    def add(self, rows: Step) -> "Tally":
        return Tally(
            self.rows + rows.first.size,
            self.steps + (~rows.first).sum(),
            self.episodes + rows.last.sum(),
            self.returns + (rows.last * rows.extras["score"]).sum(),
            self.lengths + (rows.last * rows.extras["elapsed"]).sum(),
            {name: self.totals.get(name, 0.0) + (rows.last * x).sum() for name, x in _reported(rows).items()},
        )


def _reported(rows: Step) -> dict[str, Array]:
    reports = {key: value for key, value in rows.extras.items() if is_report(key)}
    if (outcome := reports.pop("outcome", None)) is None:
        return reports
    numbers = {"success": SUCCESS, "failure": FAILURE, "timeout": TIMEOUT}
    return reports | {f"episode/{name}": outcome == number for name, number in numbers.items()}


class TracedSource:
    """The `Source` for one trace. Collecting moves its position, tally, fault and replay forward."""

    explorer: Any = None

    def __init__(self, env: CompiledEnv, setup: Setup, progress: Array, cursor: PyTree) -> None:
        self._env, self.setup, self.progress, self.cursor = env, setup, progress, cursor

    @property
    def replay(self) -> Replay:
        return self.cursor[3]

    def collect(self, policy: Policy, carry: PyTree, length: int) -> tuple[PyTree, Step]:
        return _remember(self.replay, *self.act(policy, carry, length))

    def act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        def once(loop: tuple[PyTree, Position], noise: PyTree) -> tuple[tuple[PyTree, Position], PyTree]:
            carry, action = in_shares(lambda share: policy(*share)[:2], (loop[0], loop[1].step, noise), mesh)
            position = spread(self._env.step(loop[1], action), self.setup.mesh)
            return (carry, position), (position.step, carry)

        mesh = self.setup.mesh if loops_over_lanes(policy) else None
        start, tally, fault, replay = self.cursor
        noise = draw_noise(policy, start.step.extras["seed"], start.step.extras["elapsed"], length)
        (carry, position), (rows, carries) = lax.scan(once, (carry, start), noise, length)
        rollout = jax.tree.map(lambda head, tail: jnp.concatenate([head[None], tail]), start.step, rows)
        fault = jnp.where(fault[0] < 0, first_fault(rollout, self.setup.spec), fault)
        self.cursor = (position, tally.add(rows), fault, replay)
        return carry, rollout, carries

    def call(self, update: Callable[..., Any], *arrays: PyTree) -> Any:
        return update(*arrays, self.setup, self.progress)

    def repeat(self, advance: Work, state: State, times: int) -> tuple[State, Metrics]:
        def once(loop: PyTree, _: None) -> tuple[PyTree, Metrics]:
            source = TracedSource(self._env, self.setup, self.progress, loop[1])
            state, metrics = advance(loop[0], source)
            return (state, source.cursor), metrics

        if times == 1:
            return advance(state, self)
        (state, self.cursor), metrics = lax.scan(once, (state, self.cursor), length=times)
        return state, jax.tree.map(jnp.mean, metrics)


class PythonSource:
    """The `Source` for work that runs as Python, because the environment or the replay is on the host."""

    def __init__(
        self,
        act: Callable[[Policy, PyTree, int], Acted],
        setup: Setup,
        progress: float,
        replay: Replay,
        explorer: Any = None,
    ) -> None:
        self.explorer = explorer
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
        return compiled(update, len(arrays), self.setup.compiler_options)(*arrays, self.setup, self.progress)

    def repeat(self, advance: Work, state: State, times: int) -> tuple[State, Metrics]:
        history = []
        for _ in range(times):
            state, metrics = advance(state, self)
            history.append(jax.tree.map(np.asarray, metrics))
        return state, jax.tree.map(lambda *values: np.mean(values), *history)


@functools.lru_cache(maxsize=16)
def compiled(update: Callable[..., Any], setup_index: int, options: tuple) -> Callable[..., Any]:
    @functools.wraps(update)
    def whole(*arguments: Any) -> Any:  # Python reads the results, and on several hosts sees only its own devices.
        return replicate(update(*arguments), arguments[setup_index].mesh)

    return jax.jit(whole, static_argnums=setup_index, compiler_options=dict(options))


def _remember(replay: Replay | None, carry: PyTree, rollout: Step, carries: PyTree) -> tuple[PyTree, Step]:
    if replay:
        replay.add(jax.tree.map(lambda x: x[:-1], without_reports(rollout)), carries)
    return carry, rollout

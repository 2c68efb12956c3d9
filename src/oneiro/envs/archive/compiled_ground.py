"""The `Ground` of a compiled environment, whose states are arrays and so are their own snapshots."""

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.archive import Place
from oneiro.core.interfaces import Policy, PyTree, Setup
from oneiro.core.step import Action, Array, Step
from oneiro.envs.archive.ground import Claim, Kept, beginning
from oneiro.envs.archive.packing import ActionPacker, Packer, seed_pairs
from oneiro.envs.compiled import CompiledEnv, Position, where_lanes
from oneiro.envs.compiled_faults import raise_fault
from oneiro.envs.sources import Tally, TracedSource
from oneiro.numerics.trees import is_key

_STATE = "state"


class CompiledGround:
    """Its rows hold the simulator's state among their extras, as a list of plain arrays."""

    repeated = returns = 0

    def __init__(self, env: CompiledEnv, setup: Setup, *, returns: bool) -> None:
        self._env, self._setup, self._may_return = env, setup, returns
        self._reset, self._step = jax.jit(lambda seeds: _joined(env.reset(seeds))), jax.jit(self._pure_step)
        self._act = jax.jit(self._traced, static_argnums=0, compiler_options=dict(setup.compiler_options))
        example = jax.eval_shape(env.reset, np.zeros(env.lanes, np.int32))
        self._leaves, self._structure = jax.tree.flatten(example.state)
        self._packer = Packer(jax.eval_shape(_joined, example))

    @property
    def current(self) -> Step:
        return _stateless(self._now)

    def start(self, seeds: np.ndarray) -> None:
        self._now: Step = jax.device_get(self._reset(seeds))

    def put(self, places: Mapping[int, Place], seeds: np.ndarray | None) -> None:
        self._now, moved = self._moved(places)
        if seeds is not None:
            self._now = beginning(self._now, moved, seeds)

    def act(
        self, policy: Policy, carry: PyTree, length: int, starts: Sequence[Place | None], claim: Claim
    ) -> tuple[PyTree, Step]:
        going = self._moved({lane: place for lane, place in enumerate(starts) if place})
        carry, *fetched = self._act(length, policy, carry, self._now, *going)
        self._now, self._rollout, fault = jax.tree.map(np.asarray, fetched)
        raise_fault(fault, self._now, self._setup.spec)
        claim(rollout := _stateless(self._rollout), 0)
        return carry, rollout

    def keep(self, rows: Sequence[int]) -> list[Kept]:
        return [(row, b"") for row in self._packer.pick(self._rollout, np.divmod(rows, self._env.lanes))]

    def here(self) -> list[Kept]:
        return [(row, b"") for row in self._packer.pick(self._now, slice(None))]

    def walk(self, place: Place) -> Iterator[None]:
        lanes, pairs = self._env.lanes, seed_pairs(place.trail)
        actions, seeds = ActionPacker(self._setup.spec).actions(place.trail), dict(pairs)
        self.start(np.full(lanes, pairs[0][1], np.int32))
        yield
        for step in range(place.steps):
            if step in seeds:
                self._now.extras["seed"] = np.full(lanes, seeds[step], np.int32)
            action = {key: np.repeat(x[step : step + 1], lanes, 0) for key, x in actions.items()}
            self._now = jax.device_get(self._step(self._now, action))
            self.repeated += 1
            yield

    def _moved(self, places: Mapping[int, Place]) -> tuple[Step, np.ndarray]:
        """Return the current rows with those of these places in their lanes, and which lanes those are."""
        moved, records = np.zeros(self._env.lanes, bool), self._packer.records(self._now)
        moved[list(places)] = True
        records[list(places)] = self._packer.read(b"".join(place.row for place in places.values()))
        return self._packer.tree(records), moved

    def _pure_step(self, rows: Step, action: Action) -> Step:
        pairs = zip(rows.extras[_STATE], self._leaves, strict=True)
        state = jax.tree.unflatten(
            self._structure, [jax.random.wrap_key_data(x) if is_key(of) else x for x, of in pairs]
        )
        return _joined(self._env.step(Position(state, _stateless(rows)), action))

    def _traced(self, length: int, policy: Policy, carry: PyTree, now: Step, starts: Step, going: Array) -> PyTree:
        def step(position: Position, action: Action) -> Position:
            rows, back = self._pure_step(position.step, action), position.step.last & going
            return Position(None, where_lanes(back, beginning(starts, back, rows.extras["seed"], jnp), rows))

        env: Any = SimpleNamespace(step=step)
        source = TracedSource(env, self._setup, 0, (Position(None, now), Tally.before(now), jnp.full(4, -1), None))
        carry, rollout, _ = source.act(policy, carry, length)
        return carry, source.cursor[0].step, rollout if self._may_return else _stateless(rollout), source.cursor[2]


def _joined(position: Position) -> Step:
    leaves = [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(position.state)]
    return position.step._replace(extras=position.step.extras | {_STATE: leaves})


def _stateless(rows: Step) -> Step:
    return rows._replace(extras={key: value for key, value in rows.extras.items() if key != _STATE})

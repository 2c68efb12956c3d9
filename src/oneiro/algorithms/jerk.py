"""JERK: run and jump without looking, remember the sequences that paid, and play the best again ever more often."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from oneiro.agents.sequences import ActionSequence, Length, Wander, allowed
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Metrics, PyTree, Setup, Source, Stage
from oneiro.core.settings import Count, Fraction, Whole
from oneiro.core.spec import Field
from oneiro.core.step import Action, Step
from oneiro.envs.compiled import where_lanes
from oneiro.envs.tasks.referee import earned

_EXPLORING = -1


class Stride(NamedTuple):
    """Where each lane is in its script."""

    back: Bool[Array, " lanes"]
    taken: Int[Array, " lanes"]
    """Steps so far in this direction."""
    gain: Float[Array, " lanes"]
    jumping: Int[Array, " lanes"]
    """For how many more steps the jump is held."""


class Runner(eqx.Module):
    """A `Policy` that runs forwards, backs up after a stretch that paid nothing, and jumps at random."""

    jerk: "Jerk" = eqx.field(static=True)
    fields: tuple[Field, ...] = eqx.field(static=True)

    def initial(self, lanes: int) -> Stride:
        return Stride(*(jnp.zeros(lanes, dtype) for dtype in (bool, jnp.int32, jnp.float32, jnp.int32)))

    def noise(self, key: Array) -> Array:
        return jax.random.uniform(key) < self.jerk.jump_chance

    def __call__(self, stride: Stride, step: Step, leaps: Array) -> tuple[Stride, Action, dict[str, Array]]:
        jerk, fresh, gain = self.jerk, self.initial(len(leaps)), stride.gain + step.reward
        turns = stride.taken >= jnp.where(stride.back, jerk.back_length, jerk.forward_length)
        stride = where_lanes(turns, fresh._replace(back=~stride.back & (gain <= 0)), stride._replace(gain=gain))
        back, taken, gain, jumping = where_lanes(step.first, fresh, stride)
        jumping = jnp.where((jumping == 0) & leaps, jerk.jump_length, jumping)
        action = {self.fields[0].key: jnp.array(jerk.moves)[2 * back + (jumping > 0)]}
        return Stride(back, taken + 1, gain, jnp.maximum(jumping - 1, 0)), allowed(action, step, self.fields), {}


class Player(eqx.Module):
    """A `Policy` whose episodes each repeat a solution or explore. Its carry is that choice and the explorer's."""

    explorer: Runner | Wander
    solutions: Action
    upcoming: Int[Array, " lanes"]
    """The choice for episodes that begin from now on."""

    def initial(self, lanes: int) -> PyTree:
        return jnp.full(lanes, _EXPLORING, jnp.int32), self.explorer.initial(lanes)

    def noise(self, key: Array) -> PyTree:
        return self.explorer.noise(key)

    def __call__(self, carry: PyTree, step: Step, noise: PyTree) -> tuple[PyTree, Action, dict[str, Array]]:
        playing = jnp.where(step.first, self.upcoming, carry[0])
        own, tried, _ = self.explorer(carry[1], step, noise)
        known = {key: x.at[playing, step.extras["elapsed"]].get(mode="clip") for key, x in self.solutions.items()}
        known = allowed(known, step, self.explorer.fields)
        return (playing, own), where_lanes(playing == _EXPLORING, tried, known), {}


class Solutions(NamedTuple):
    sequences: ActionSequence
    """With one more leading axis."""
    totals: Float[Array, " solutions"]
    counts: Int[Array, " solutions"]
    """How many returns each has on record; 0 in a place that is free."""

    @property
    def means(self) -> Float[Array, " solutions"]:
        return jnp.where(self.counts > 0, self.totals / self.counts, -jnp.inf)


class Memory(NamedTuple):
    solutions: Solutions
    open: tuple[Action, Float[Array, "lanes steps"]]
    """Each lane's episode so far: its actions, and what it had earned after each."""
    carry: PyTree
    upcoming: Int[Array, " lanes"]
    key: Array


@dataclass(frozen=True, kw_only=True)
class Jerk:
    """Just enough retained knowledge (Nichol et al., 2018)."""

    has_critic: ClassVar = False

    lanes: Count = 8
    """Environments stepped side by side. A vector environment brings its own number."""
    moves: tuple[Whole, Whole, Whole, Whole] | None = None
    """The numbers of the actions forwards, forwards with a jump, backwards, and backwards with a jump. Without them,
    it explores by random actions."""
    forward_length: Count = 100
    """Steps in each stretch forwards."""
    back_length: Count = 70
    """Steps backwards after a stretch that earned 0 or less."""
    jump_chance: Fraction = 0.1
    """The chance of starting a jump at a step without one."""
    jump_length: Count = 4
    """For how many steps a jump is held."""
    persistence: Fraction = 0.75
    """Without `moves`, the chance that a random action is the previous one again."""
    exploit_bias: Fraction = 0.25
    """An episode repeats the best solution with this chance plus the share of the budget that has passed."""
    solutions: Count = 64
    """How many are kept. A new one takes the place of the worst."""
    longest: Length = 10_000
    """The most actions that a solution may have."""
    rollout_length: Count = 64
    """Rows collected from each lane between looks at the finished episodes."""

    def init(self, setup: Setup, key: Array) -> Memory:
        empty = ActionSequence.empty(setup.spec, self.longest)
        # There must be room beside those that lanes are playing.
        places = max(self.solutions, setup.lanes + 2)
        sequences, actions = (jax.vmap(lambda: empty, axis_size=count)() for count in (places, setup.lanes))
        solutions = Solutions(sequences, jnp.zeros(places), jnp.zeros(places, jnp.int32))
        upcoming = jnp.full(setup.lanes, _EXPLORING, jnp.int32)
        carry = Player(self._explorer(setup), sequences.actions, upcoming).initial(setup.lanes)
        return Memory(solutions, (actions.actions, jnp.zeros((setup.lanes, self.longest + 1))), carry, upcoming, key)

    def stages(self) -> Sequence[Stage]:
        return [Stage("search", self.advance)]

    def policy(self, state: Memory, *, greedy: bool) -> ActionSequence:
        return jax.tree.map(lambda x: x[state.solutions.means.argmax()], state.solutions.sequences)

    def advance(self, state: Memory, source: Source) -> tuple[Memory, Metrics]:
        player = Player(self._explorer(source.setup), state.solutions.sequences.actions, state.upcoming)
        carry, rollout = source.collect(player, state.carry, self.rollout_length)
        state, metrics = self.update(state, rollout, source.progress)
        return state._replace(carry=carry), metrics

    @partial(jax.jit, static_argnames="self")
    def update(self, state: Memory, rollout: Step, progress: Array) -> tuple[Memory, Metrics]:
        """Take in the episodes that ended, in order, and choose what the next ones play."""
        elapsed, totals, lanes = rollout.extras["elapsed"], earned(rollout), len(state.upcoming)
        steps, places = jnp.arange(self.longest + 1), jnp.arange(len(state.solutions.counts))
        in_use = jnp.isin(places, jnp.concatenate([state.carry[0], state.upcoming]))

        def episode(time: Array | int, lane: Array) -> tuple[Action, Array]:
            rows = time - elapsed[time, lane] + steps + 1
            recent = jax.tree.map(lambda x: x.at[rows, lane].get(mode="clip"), (rollout.prev_action, totals))
            return where_lanes(rows > 0, recent, jax.tree.map(lambda x: x[lane], state.open))

        def keep(solutions: Solutions, time: Array, lane: Array) -> Solutions:
            actions, running = episode(time, lane)
            peak = jnp.where(steps < jnp.minimum(elapsed[time, lane], self.longest), running, -jnp.inf).argmax()
            worst = jnp.where(in_use, jnp.inf, solutions.means).argmin()
            place = jnp.where(running[peak] > solutions.means[worst], worst, len(places))
            prefix = where_lanes(steps <= peak, actions, jax.tree.map(jnp.zeros_like, actions))
            new = Solutions(ActionSequence(prefix, solutions.sequences.fields), running[peak], jnp.int32(1))
            return jax.tree.map(lambda old, x: old.at[place].set(x, mode="drop"), solutions, new)

        played = jnp.where(jnp.arange(len(elapsed))[:, None] >= elapsed, state.upcoming, state.carry[0])
        ends = rollout.last.at[0].set(False)
        repeats = (ends & (played != _EXPLORING))[..., None] & (played[..., None] == places)
        solutions = state.solutions._replace(
            totals=state.solutions.totals + (repeats * totals[..., None]).sum((0, 1)),
            counts=state.solutions.counts + repeats.sum((0, 1)),
        )
        found = ends & (played == _EXPLORING)
        times, finders = jnp.nonzero(found, size=found.size)
        solutions = lax.fori_loop(0, found.sum(), lambda i, kept: keep(kept, times[i], finders[i]), solutions)

        key, choice_key = jax.random.split(state.key)
        best, chance = solutions.means.argmax(), jnp.minimum(self.exploit_bias + progress, 1)
        exploits = (jax.random.uniform(choice_key, (lanes,)) < chance) & (solutions.counts[best] > 0)
        still_open = jax.vmap(episode, (None, 0))(len(elapsed) - 1, jnp.arange(lanes))
        return Memory(solutions, still_open, state.carry, jnp.where(exploits, best, _EXPLORING), key), {
            "jerk/best_mean": solutions.totals[best] / jnp.maximum(solutions.counts[best], 1),
            "jerk/best_records": solutions.counts[best],
            "jerk/exploit_chance": chance,
        }

    def _explorer(self, setup: Setup) -> Runner | Wander:
        fields = setup.spec.action
        if self.moves is None:
            return Wander(fields, self.persistence)
        if len(fields) > 1 or fields[0].shape or not fields[0].classes or max(self.moves) >= fields[0].classes[0]:
            raise OneiroError(
                f"algo.moves names the actions {list(self.moves)}, and these are [{'; '.join(map(str, fields))}]",
                "count from 0 among the values of one Discrete action, which env.task.actions makes from any other",
            )
        return Runner(self, fields)

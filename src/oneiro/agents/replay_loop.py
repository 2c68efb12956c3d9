"""Play at random for a while, and then take turns at collecting and at learning from windows of a replay."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from oneiro.agents.sequences import Wander, allowed
from oneiro.core.abilities import loops_over_lanes
from oneiro.core.interfaces import Metrics, Policy, PyTree, Setup, Source, Stage
from oneiro.core.replay import ReplayPlan
from oneiro.core.settings import Count, Fraction, Positive, Whole
from oneiro.core.spec import Field
from oneiro.core.step import Action, Step
from oneiro.numerics.distributions import action_noise

_PRETRAINING_AT_ONCE = 25


class Jittered(eqx.Module):
    """A `Policy` that adds normal noise to continuous actions, and with that chance takes a random discrete one."""

    policy: Policy
    fields: tuple[Field, ...] = eqx.field(static=True)
    amount: float = eqx.field(static=True)

    @property
    def loops_over_lanes(self) -> bool:
        return loops_over_lanes(self.policy)

    def initial(self, lanes: int) -> PyTree:
        return self.policy.initial(lanes)

    def noise(self, key: Array) -> PyTree:
        own, normal, chance, uniform = jax.random.split(key, 4)
        strays = jax.random.uniform(chance) < self.amount
        return (
            self.policy.noise(own),
            action_noise(self.fields, normal),
            strays,
            Wander(self.fields, 0).noise(uniform)[1],
        )

    def __call__(self, carry: PyTree, step: Step, noise: PyTree) -> tuple[PyTree, Action, dict[str, Array]]:
        own, normal, strays, random = noise
        carry, action, details = self.policy(carry, step, own)
        for field in self.fields:
            x = action[field.key]
            if field.kind == "discrete":
                x = jnp.where(strays.reshape(-1, *[1] * len(field.shape)), random[field.key], x)
            else:
                x = jnp.clip(x + self.amount * normal[field.key].reshape(x.shape), -1, 1)
            action = action | {field.key: x}
        return carry, allowed(action, step, self.fields), details


@dataclass(frozen=True, kw_only=True)
class ReplayLoop(abc.ABC):
    """An algorithm's state has a `carry`, where the lanes stand, and a `key`, which every update renews."""

    lanes: Count = 4
    """Environments stepped side by side. A vector environment brings its own number."""
    batch_size: Count = 16
    """Windows of the replay in each update."""
    capacity: Count = 250_000
    """Rows that the replay holds, over all lanes."""
    random_steps: Whole = 1000
    """Steps of uniformly random actions before learning begins."""
    pretrain_updates: Whole = 0
    """Updates on those steps alone, before the agent first acts."""
    rollout_length: Count = 8
    """Rows collected from each environment between rounds of updates."""
    updates_per_step: Positive = 0.5
    """Updates for each row collected."""
    exploration_noise: Fraction = 0.0
    """While collecting: the deviation of noise on continuous actions, and the chance of a random discrete one."""

    @abc.abstractmethod
    def replay(self, setup: Setup) -> ReplayPlan: ...

    @abc.abstractmethod
    def policy(self, state: Any, *, greedy: bool) -> Policy: ...

    @abc.abstractmethod
    def update(self, state: Any, rows: Step, setup: Setup, progress: Array) -> tuple[Any, Metrics]:
        """Learn from (batch, time) rows."""

    @property
    @abc.abstractmethod
    def window(self) -> int: ...

    def stages(self) -> Sequence[Stage]:
        stages = [Stage("fill", self.fill, steps=max(self.random_steps, self.lanes * self.window))]
        if rounds := -(-self.pretrain_updates // _PRETRAINING_AT_ONCE):
            stages.append(Stage("pretrain", self.pretrain, steps=2 * self.lanes * rounds))
        return [*stages, Stage("train", self.advance)]

    def fill(self, state: Any, source: Source) -> tuple[Any, Metrics]:
        # Stages are measured in steps. With as few here as in a round of pretraining, no round is stepped over.
        rows = 2 if self.pretrain_updates else max(2, self.rollout_length)
        source.collect(Wander(source.setup.spec.action, 0), None, rows)
        return state, {}

    def pretrain(self, state: Any, source: Source) -> tuple[Any, Metrics]:
        return source.repeat(self._learn, self.fill(state, source)[0], min(self.pretrain_updates, _PRETRAINING_AT_ONCE))

    def advance(self, state: Any, source: Source) -> tuple[Any, Metrics]:
        policy, rows = self.policy(state, greedy=False), max(2, self.rollout_length)
        if self.exploration_noise:
            policy = Jittered(policy, source.setup.spec.action, self.exploration_noise)
        carry, _ = source.collect(policy, state.carry, rows)
        updates = max(1, round(rows * self.lanes * self.updates_per_step))
        return source.repeat(self._learn, state._replace(carry=carry), updates)

    def _learn(self, state: Any, source: Source) -> tuple[Any, Metrics]:
        return source.call(self.update, state, source.replay.sample(state.key, self.batch_size).rows)

"""Policies that never look: a stored sequence of actions, and random actions that are held."""

from collections.abc import Sequence
from typing import Annotated, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from pydantic import Field as Bounds

from oneiro.core.interfaces import PyTree
from oneiro.core.settings import NOT_BOOLEAN
from oneiro.core.spec import Field, Spec
from oneiro.core.step import Action, Step
from oneiro.numerics.distributions import split_by_field

Length = Annotated[int, Bounds(gt=0, le=10**7), NOT_BOOLEAN]
"""Of a sequence, in actions."""


class ActionSequence(eqx.Module):
    """A `Policy` that plays its actions in order from the start of each episode, and then action 0."""

    actions: Action
    """Time comes first. It is zero past the end of the sequence, and so always in the final row."""
    fields: tuple[Field, ...] = eqx.field(static=True)

    @classmethod
    def empty(cls, spec: Spec, longest: int) -> Self:
        zeros = {key: jnp.zeros((longest + 1, *x.shape[1:]), x.dtype) for key, x in spec.zero_action(1).items()}
        return cls(zeros, spec.action)

    def holding(self, actions: Action) -> Self:
        """Return a sequence of the same capacity with these actions."""
        padded = {key: np.zeros(old.shape, old.dtype) for key, old in self.actions.items()}
        for key, new in actions.items():
            padded[key][: len(new)] = new
        return type(self)(jax.device_put(padded), self.fields)

    def initial(self, lanes: int) -> Int[Array, " lanes"]:
        return jnp.zeros(lanes, jnp.int32)

    def noise(self, key: Array) -> None:
        return None

    def __call__(self, played: Int[Array, " lanes"], step: Step, noise: None) -> tuple[Array, Action, dict[str, Array]]:
        played = jnp.where(step.first, 0, played)
        action = {key: jnp.take(x, played, 0, mode="clip") for key, x in self.actions.items()}
        return played + 1, allowed(action, step, self.fields), {}


class Wander(eqx.Module):
    """A `Policy` that repeats its previous action with some probability, or else draws one uniformly."""

    fields: tuple[Field, ...] = eqx.field(static=True)
    persistence: float = eqx.field(static=True)

    def initial(self, lanes: int) -> None:
        return None

    def noise(self, key: Array) -> tuple[Array, Action]:
        sizes = [field.size for field in self.fields]
        repeat, *parts = jnp.split(jax.random.uniform(key, (1 + sum(sizes),)), np.cumsum([1, *sizes[:-1]]))
        return repeat[0] < self.persistence, {f.key: _spread(x, f) for f, x in zip(self.fields, parts, strict=True)}

    def __call__(self, carry: None, step: Step, noise: PyTree) -> tuple[None, Action, dict[str, Array]]:
        repeats, drawn = noise
        holds = repeats > step.first
        action = {key: jnp.where(_like(holds, x), step.prev_action[key], x) for key, x in drawn.items()}
        return carry, allowed(action, step, self.fields), {}


def allowed(action: Action, step: Step, fields: Sequence[Field]) -> Action:
    """Replace each value that the row's mask forbids by the next that it allows."""
    if (mask := step.extras.get("action_mask")) is None:
        return action
    action = dict(action)
    for field, part in zip(fields, split_by_field(mask, fields), strict=True):
        wanted, edges, chosen = action[field.key].reshape(len(mask), -1), np.cumsum((0, *field.classes)), []
        for index, count in enumerate(field.classes):
            distance = (jnp.arange(count) - wanted[:, index, None]) % count
            chosen.append(jnp.where(part[:, edges[index] : edges[index + 1]], distance, count).argmin(1))
        if chosen:
            action[field.key] = jnp.stack(chosen, 1).reshape(-1, *field.shape)
    return action


def _spread(uniform: Array, field: Field) -> Array:
    if field.kind == "continuous":
        return 2 * uniform.reshape(field.shape) - 1
    classes = np.array(field.classes, np.int32)
    return jnp.minimum((uniform * classes).astype(jnp.int32), classes - 1).reshape(field.shape)


def _like(flags: Array, values: Array) -> Array:
    return flags.reshape(-1, *[1] * (values.ndim - 1))

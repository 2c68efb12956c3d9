"""Any action as a vector of numbers and one choice, which is how a critic of actions takes it."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from oneiro.core.errors import OneiroError
from oneiro.core.spec import Field
from oneiro.core.step import Action, Step
from oneiro.numerics.distributions import Categorical, Normal, categorical, split_by_field

_MOST_CHOICES = 4096


class Move(NamedTuple):
    numbers: Float[Array, "batch numbers"]
    """The continuous parts, side by side; perhaps none."""
    choice: Int[Array, " batch"]
    """The combination of the discrete parts. Without any, there is the single choice 0."""


class Behaviour(NamedTuple):
    """A distribution of moves. Zero noise gives the greedy one."""

    numbers: Normal
    bound: Callable[[Array], Array]
    """What brings those into [-1, 1]."""
    choices: Categorical

    def sample(self, noise: dict[str, Array]) -> Move:
        return Move(self.bound(self.numbers.sample(noise["numbers"])), self.choices.sample(noise["choice"])[:, 0])

    def greedy(self) -> Move:
        return Move(self.bound(self.numbers.mean), self.choices.logits[:, 0].argmax(-1))


def clip(numbers: Array) -> Array:
    return jnp.clip(numbers, -1, 1)


@dataclass(frozen=True)
class Moves:
    """The moves that stand for an environment's actions."""

    fields: tuple[Field, ...]

    def __post_init__(self) -> None:
        if self.choices > _MOST_CHOICES:
            raise OneiroError(
                f"the discrete actions have {self.choices:,} combinations, and a critic of actions values each of "
                f"at most {_MOST_CHOICES:,}",
                "use ppo, a2c or dreamer-v3, which choose each part by itself",
            )

    @cached_property
    def numbers(self) -> int:
        return sum(field.size for field in self._of_kind("continuous"))

    @cached_property
    def choices(self) -> int:
        return math.prod(self._classes)

    def of(self, action: Action) -> Move:
        batch = len(action[self.fields[0].key])
        numbers, values = (
            jnp.concatenate([jnp.zeros((batch, 0), dtype), *(action[f.key].reshape(batch, -1) for f in fields)], 1)
            for dtype, fields in ((np.float32, self._of_kind("continuous")), (np.int32, self._of_kind("discrete")))
        )
        strides = [math.prod(self._classes[place + 1 :]) for place in range(len(self._classes))]
        return Move(numbers, (values * np.array(strides, np.int32)).sum(1))

    def action(self, move: Move) -> Action:
        values = move.choice[:, None] if len(self._classes) < 2 else jnp.asarray(self._table)[move.choice]
        parts = self._by_field(move.numbers, "continuous") | self._by_field(values, "discrete")
        return {field.key: parts[field.key].reshape(-1, *field.shape) for field in self.fields}

    def allowed(self, mask: Bool[Array, "batch width"] | None) -> Bool[Array, "batch choices"] | None:
        """Return the choices of which an environment's mask forbids no part."""
        if mask is None or len(self.fields) == len(self._classes) == 1:
            return mask
        parts = zip(self.fields, split_by_field(mask, self.fields), strict=True)
        mask = jnp.concatenate([part for field, part in parts if field.kind == "discrete"], 1)
        return mask[:, self._table + np.cumsum((0, *self._classes[:-1]))].all(-1)

    def among(self, logits: Float[Array, "batch choices"], mask: Array | None) -> Categorical:
        return categorical(logits, (self.choices,), self.allowed(mask))

    def noise(self, key: Array) -> dict[str, Array]:
        keys = jax.random.split(key) if self.numbers and self.choices > 1 else (key, key)
        gumbel = jax.random.gumbel(keys[1], (1, self.choices)) if self.choices > 1 else jnp.zeros((1, 1))
        return {"numbers": jax.random.normal(keys[0], (self.numbers,)), "choice": gumbel}

    def details(self, behaviour: Behaviour) -> dict[str, Array]:
        """Return what `ActionDistribution.details` does. The spread is half of where ± one deviation ends up."""
        low, mean, high = (behaviour.bound(behaviour.numbers.sample(jnp.float32(z))) for z in (-1, 0, 1))
        named = {"mean": self._by_field(mean, "continuous"), "std": self._by_field((high - low) / 2, "continuous")}
        if self._classes:
            has_value = self._table[..., None] == np.arange(max(self._classes))
            marginals = jnp.tensordot(jax.nn.softmax(behaviour.choices.logits[:, 0]), 1.0 * has_value, 1)
            parts = self._by_field(marginals, "discrete")
            named["probabilities"] = {f.key: parts[f.key][..., : max(f.classes)] for f in self._of_kind("discrete")}
        return {f"{name}/{key}": part for name, parts in named.items() for key, part in parts.items()}

    @property
    def _classes(self) -> tuple[int, ...]:
        return tuple(count for field in self.fields for count in field.classes)

    @property
    def _table(self) -> Int[np.ndarray, "choices variables"]:
        return np.array(list(itertools.product(*map(range, self._classes))), np.int32)

    def _of_kind(self, kind: str) -> list[Field]:
        return [field for field in self.fields if field.kind == kind]

    def _by_field(self, columns: Array, kind: str) -> dict[str, Array]:
        fields = self._of_kind(kind)
        edges = itertools.pairwise(itertools.accumulate((field.size for field in fields), initial=0))
        return {field.key: columns[:, start:stop] for field, (start, stop) in zip(fields, edges, strict=True)}


class Uniform(eqx.Module):
    """A `Policy` that takes any allowed action alike."""

    moves: Moves = eqx.field(static=True)

    def initial(self, lanes: int) -> None:
        return None

    def noise(self, key: Array) -> dict[str, Array]:
        key, numbers_key = jax.random.split(key)
        numbers = jax.random.uniform(numbers_key, (self.moves.numbers,), minval=-1)
        return {"numbers": numbers, "choice": jax.random.gumbel(key, (self.moves.choices,))}

    def __call__(self, carry: None, step: Step, noise: dict[str, Array]) -> tuple[None, Action, dict[str, Array]]:
        choice = self.moves.among(noise["choice"], step.extras.get("action_mask")).logits[:, 0].argmax(-1)
        return carry, self.moves.action(Move(noise["numbers"], choice)), {}

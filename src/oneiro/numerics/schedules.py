"""Settings that change as training goes on."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Discriminator, Tag

from oneiro.core.settings import Fraction, NonNegative


@dataclass(frozen=True)
class Schedule:
    """A value that moves from `start` to `end` over the run's horizon and then stays there."""

    start: NonNegative
    """The first value."""
    end: NonNegative = 0.0
    """The value at the horizon."""
    shape: Literal["linear", "cosine", "exponential"] = "linear"
    """The path between the two."""
    warmup: Fraction = 0.0
    """The share of the horizon first spent rising from 0 to `start`."""

    def __post_init__(self) -> None:
        if self.shape == "exponential" and not (self.start and self.end):
            raise ValueError("needs a start and an end above 0 to be exponential")


def _branch(value: Any) -> str:
    return "<schedule>" if isinstance(value, dict | Schedule) else "<number>"


Scheduled = Annotated[
    Annotated[NonNegative, Tag("<number>")] | Annotated[Schedule, Tag("<schedule>")], Discriminator(_branch)
]


def value_at(setting: float | Schedule, progress: Float[Array, ""]) -> float | Float[Array, ""]:
    """Return a setting's value when `progress`, from 0 to 1, of the horizon has passed."""
    if not isinstance(setting, Schedule):
        return setting
    start, end, warmup = setting.start, setting.end, setting.warmup
    done = jnp.clip((progress - warmup) / max(1 - warmup, 1e-8), 0, 1)
    if setting.shape == "cosine":
        done = (1 - jnp.cos(jnp.pi * done)) / 2
    value = start * (end / start) ** done if setting.shape == "exponential" else start + (end - start) * done
    return value * jnp.minimum(progress / warmup, 1) if warmup else value

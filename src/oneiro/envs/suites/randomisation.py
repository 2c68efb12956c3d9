"""Domain randomisation of MJX and Brax models. A draw is the fields that differ from the model, by dotted name."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.interfaces import PyTree
from oneiro.core.step import Array
from oneiro.numerics.trees import leaves_by_name

Draw: TypeAlias = Callable[[Array], dict[str, Array]]

_SETTING = "env.kwargs.randomise"
_EXAMPLE = "give model fields and the ranges of their factors, as in {geom_friction: [0.5, 1.5]}"


def scaling(model: PyTree, ranges: Any, is_read: Callable[[str], bool]) -> Draw:
    """Multiply each row of the named fields, such as each body's mass, by a uniform factor of its own."""
    if not isinstance(ranges, Mapping):
        raise OneiroError(f"{_SETTING} cannot be {ranges!r}", _EXAMPLE)
    fields = {name: np.asarray(x) for name, x in leaves_by_name(model).items() if is_read(name)}
    fields = {name: x for name, x in fields.items() if x.dtype.kind == "f"}
    bounds = dict(sorted(_bounds(ranges)))
    for name in bounds:
        if name not in fields:
            raise OneiroError(
                f"{_SETTING} names {name}, which is not a field that this simulator's physics reads",
                suggest(name, fields, "docs/compiled-suites.md lists the usual ones"),
            )
        if not fields[name].any():
            raise OneiroError(f"{name} is zero throughout this model, so no factor changes it", "choose another field")

    def scaled(value: np.ndarray, low: float, high: float, key: Array) -> Array:
        rows = value.shape[:1] + (1,) * (value.ndim - 1)
        return jax.random.uniform(key, rows, minval=low, maxval=high) * value

    def draw(key: Array) -> dict[str, Array]:
        keys = jax.random.split(key, len(bounds))
        return {name: scaled(fields[name], *bounds[name], keys[index]) for index, name in enumerate(bounds)}

    return draw


def from_batched(model: PyTree, randomiser: Callable[[PyTree, Array], tuple[PyTree, PyTree]]) -> Draw:
    """Draw one model with a randomiser in Playground's form, which gives the fields that it changes a batch axis."""

    def draw(key: Array) -> dict[str, Array]:
        before, after = leaves_by_name(model), leaves_by_name(randomiser(model, key[None])[0])
        return {name: x[0] for name, x in after.items() if np.ndim(x) > np.ndim(before[name])}

    return draw


def _bounds(ranges: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, tuple[float, float]]]:
    for name, value in ranges.items():
        if isinstance(value, Mapping):  # The command line reads a dotted name as sections.
            yield from _bounds(value, f"{prefix}{name}.")
            continue
        match value:
            case [int() | float() as low, int() | float() as high] if 0 <= low <= high < math.inf:
                yield f"{prefix}{name}", (low, high)
            case _:
                raise OneiroError(
                    f"{_SETTING}.{prefix}{name} cannot be {value!r}",
                    "give the least and the greatest factor, neither below 0, as in [0.5, 1.5]",
                )

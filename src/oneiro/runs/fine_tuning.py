"""Take a new run's first weights from another run."""

import itertools
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np

from oneiro.core.errors import OneiroError, blaming, warn
from oneiro.core.interfaces import PyTree, Setup
from oneiro.nn.optimiser import OptimiserState
from oneiro.numerics.trees import fill_tree, leaves_by_name, name_leaves
from oneiro.runs.recipe import Recipe
from oneiro.runs.run import RunFiles
from oneiro.runs.states import state_shapes

_MOST_NAMED = 6


@dataclass(frozen=True)
class Inheritance:
    arrays: dict[str, np.ndarray]
    origin: dict[str, Any]
    """The checkpoint's step and hash, for run.json."""

    def given_to(self, state: PyTree) -> PyTree:
        return fill_tree(state, name_leaves(state) | self.arrays)


def inheritance(recipe: Recipe, setup: Setup) -> Inheritance | None:
    """Return every layer of `start_from` that the new run has too, under the same name and in the same shapes."""
    if recipe.start_from is None:
        return None
    shapes = state_shapes(recipe.learner, setup)
    if not any(map(_is_optimiser, jax.tree.leaves(shapes, is_leaf=_is_optimiser))):
        raise OneiroError(f"{recipe.algo_name} trains no network that could start from another", "leave out start_from")
    with blaming("start_from"):
        files = RunFiles(recipe.start_from)
        checkpoint = files.checkpoint("best")
    wanted = leaves_by_name(_networks(shapes))
    stored = {name: x for name in wanted if (x := _namesake(name, checkpoint.stores["state"])) is not None}
    arrays, fresh = {}, []
    for layer, group in itertools.groupby(sorted(wanted, key=_layer), _layer):
        names = list(group)
        if all(name in stored and _form(stored[name]) == _form(wanted[name]) for name in names):
            arrays |= {name: stored[name] for name in names}
        else:
            fresh.append(layer)
    if not any(array.ndim > 1 for array in arrays.values()):
        raise OneiroError(
            f"no layer of {recipe.start_from}, which {files.recipe.algo_name} trained, fits this run",
            "train with its algorithm and its sizes, which `oneiro show` lists",
        )
    if fresh:
        more = f" and {len(fresh) - _MOST_NAMED} more" if len(fresh) > _MOST_NAMED else ""
        warn(f"{', '.join(fresh[:_MOST_NAMED])}{more} start afresh: {recipe.start_from} has none of that shape")
    return Inheritance(arrays, {"step": checkpoint.ledger.steps, "sha256": checkpoint.sha256})


def _networks(state: PyTree) -> PyTree:
    """Keep what lies in a module. That leaves out optimisers, keys, counters and the memories of lanes."""
    return jax.tree.map(
        lambda part: part if isinstance(part, eqx.Module) else None,
        state,
        is_leaf=lambda part: isinstance(part, eqx.Module | OptimiserState),
    )


def _namesake(name: str, stored: dict[str, np.ndarray]) -> np.ndarray | None:
    """One algorithm's state may be a part of another's, so either name may have one more word in front."""
    longer = (x for other, x in stored.items() if other.partition(".")[2] == name)
    return stored.get(name, stored.get(name.partition(".")[2], next(longer, None)))


def _is_optimiser(part: PyTree) -> bool:
    return isinstance(part, OptimiserState)


def _layer(name: str) -> str:
    return name.rpartition(".")[0]


def _form(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype

"""Take a new run's first weights from another run."""

import itertools
from collections.abc import Collection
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
    wanted, stored = leaves_by_name(_networks(shapes)), checkpoint.stores["state"]
    sources, fresh = dict[str, str](), []
    for layer, group in itertools.groupby(sorted(wanted, key=_layer), _layer):
        found = {name: _namesake(name, stored) for name in group}
        if all(old in stored and _form(stored[old]) == _form(wanted[name]) for name, old in found.items()):
            sources |= found
        else:
            fresh.append(layer)
    arrays = {name: stored[old] for name, old in sources.items()}
    if not any(array.ndim > 1 for array in arrays.values()):
        raise OneiroError(
            f"no layer of {recipe.start_from}, which {files.recipe.algo_name} trained, fits this run",
            "train with its algorithm and its sizes, which `oneiro show` lists",
        )
    if fresh:
        warn(f"{_listed(fresh)} start afresh: {recipe.start_from} has none of that shape")
    offered = {_layer(old) for old in leaves_by_name(_networks(state_shapes(files.recipe.learner, files.setup)))}
    if unused := offered - {_layer(_namesake(name, stored)) for name in wanted}:
        warn(f"{_listed(sorted(unused))} of {recipe.start_from} have no place in this run, so it will act differently")
    if (old := getattr(files.recipe.algo, "activation", None)) != getattr(recipe.algo, "activation", old):
        warn(f"{recipe.start_from} was trained with algo.activation={old}, so this run will act differently")
    return Inheritance(arrays, {"step": checkpoint.ledger.steps, "sha256": checkpoint.sha256})


def _networks(state: PyTree) -> PyTree:
    """Keep what lies in a module. That leaves out optimisers, keys, counters and the memories of lanes."""
    return jax.tree.map(
        lambda part: part if isinstance(part, eqx.Module) else None,
        state,
        is_leaf=lambda part: isinstance(part, eqx.Module | OptimiserState),
    )


def _namesake(name: str, stored: Collection[str]) -> str:
    """One algorithm's state may be a part of another's, so either name may have one more word in front."""
    longer = (other for other in stored if other.partition(".")[2] == name)
    return next((each for each in (name, name.partition(".")[2], *longer) if each in stored), name)


def _listed(layers: list[str]) -> str:
    more = f" and {len(layers) - _MOST_NAMED} more" if len(layers) > _MOST_NAMED else ""
    return ", ".join(layers[:_MOST_NAMED]) + more


def _is_optimiser(part: PyTree) -> bool:
    return isinstance(part, OptimiserState)


def _layer(name: str) -> str:
    return name.rpartition(".")[0]


def _form(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype

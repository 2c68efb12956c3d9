"""Make an empty replay: in memory, with its largest columns on disk, or on the device."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.interfaces import PyTree
from oneiro.core.replay import ReplayPlan
from oneiro.core.spec import Spec
from oneiro.core.step import Array, Step
from oneiro.data.replay import Ring


def columns(plan: ReplayPlan, spec: Spec, step: Step, carry: PyTree) -> dict[str, PyTree]:
    """Return the shape and dtype of every column, for rows and a carry like these of all lanes."""
    slots = plan.capacity - plan.capacity % len(step.first)
    tables = {"rows": step._replace(obs=spec.newest_frame(step.obs))} | ({"carry": carry} if plan.keeps_carry else {})
    if plan.prioritised:
        tables["priority"] = step.reward
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((slots, *x.shape[1:]), jax.dtypes.canonicalize_dtype(x.dtype)), tables
    )


def size_in_bytes(tree: PyTree) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def spilled(tables: PyTree, budget: float) -> list[bool]:
    """Say for each column whether it goes to disk: the smallest stay in memory, as many as fit the budget."""
    sizes = np.array([size_in_bytes(column) for column in jax.tree.leaves(tables)])
    order = np.argsort(sizes, kind="stable")
    return (np.cumsum(sizes[order]) > budget)[np.argsort(order)].tolist()


def host_ring(
    plan: ReplayPlan, spec: Spec, lanes: int, tables: PyTree, budget: float = math.inf, folder: Path | None = None
) -> Ring:
    """Memory and disk are taken only as rows arrive. Spilled columns are nameless files, which no crash can leave."""

    def allocate(column: Array, on_disk: bool) -> np.ndarray:
        if not on_disk:
            return np.zeros(column.shape, column.dtype)
        with tempfile.TemporaryFile(dir=folder) as file:
            return np.memmap(file, column.dtype, "w+", shape=column.shape)

    shapes, structure = jax.tree.flatten(tables)
    arrays = jax.tree.unflatten(structure, map(allocate, shapes, spilled(tables, budget)))
    changed = {table: np.zeros(shapes[0].shape[0], bool) for table in tables}
    return Ring(plan, spec, lanes, np, arrays, changed, np.int32(0), np.int32(0))


def on_device(ring: Ring) -> Ring:
    return replace(jax.tree.map(lambda x: jax.device_put(x, may_alias=False), ring), xp=jnp)

"""Place arrays on the devices of a one-axis mesh. Without a mesh, nothing moves."""

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from oneiro.core.interfaces import PyTree

AXIS = "batch"


def spread(tree: PyTree, mesh: Mesh | None) -> PyTree:
    """Split every leaf's leading axis over the devices."""
    return _place(tree, mesh, PartitionSpec(AXIS))


def replicate(tree: PyTree, mesh: Mesh | None) -> PyTree:
    """Keep a whole copy of every leaf on each device."""
    return _place(tree, mesh, PartitionSpec())


def _place(tree: PyTree, mesh: Mesh | None, partition: PartitionSpec) -> PyTree:
    return tree if mesh is None else jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, partition))

"""Place arrays on the devices of a one-axis mesh. Without a mesh, nothing moves."""

from collections.abc import Callable

import jax
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree

AXIS = "batch"


def spread(tree: PyTree, mesh: Mesh | None) -> PyTree:
    """Split every leaf's leading axis over the devices."""
    return _place(tree, mesh, PartitionSpec(AXIS))


def replicate(tree: PyTree, mesh: Mesh | None) -> PyTree:
    """Keep a whole copy of every leaf on each device."""
    return _place(tree, mesh, PartitionSpec())


def joint_copy(tree: PyTree, own: Mesh | None, joint: Mesh) -> PyTree:
    """Return each host's equal copy of a tree as one tree on all their devices. `own` is this host's part of them."""
    everywhere = NamedSharding(joint, PartitionSpec())
    here = NamedSharding(own, PartitionSpec()) if own else joint.local_devices[0]
    return jax.tree.map(lambda x: _regrouped(x, everywhere), jax.device_put(tree, here))


def own_copy(tree: PyTree, own: Mesh | None) -> PyTree:
    """Undo `joint_copy`; without a mesh, onto this host's first device. Neither moves any data."""

    def leaf(x: jax.Array) -> jax.Array:
        assert x.is_fully_replicated
        return _regrouped(x, NamedSharding(own, PartitionSpec())) if own else x.addressable_data(0)

    return jax.tree.map(leaf, tree)


def in_shares(work: Callable[[PyTree], PyTree], batch: PyTree, mesh: Mesh | None) -> PyTree:
    """Return `work(batch)`, of which each device computes its share of axis 0. No example may depend on another."""
    return averaged_over_shares(lambda _, share: (None, work(share)), None, batch, mesh)[1]


def averaged_over_shares(
    work: Callable[[PyTree, PyTree], tuple[PyTree, PyTree]], weights: PyTree, batch: PyTree, mesh: Mesh | None
) -> tuple[PyTree, PyTree]:
    """As `in_shares`, for `work(weights, share)` that returns means over its share, and results for each example.

    Left to itself, XLA repeats on every device whatever loops over the batch or merges it with another axis.
    """
    if mesh is None:
        return work(weights, batch)
    if spare := (size := len(jax.tree.leaves(batch)[0])) % mesh.size:
        nearest = " or ".join(str(n) for n in (size - spare, size - spare + mesh.size) if n)
        raise OneiroError(
            f"a batch of {size} cannot be shared evenly by {mesh.size} devices",
            f"choose settings that make it {nearest}",
        )

    def own_share(weights: PyTree, share: PyTree) -> tuple[PyTree, PyTree]:
        means, each = work(weights, share)
        return lax.pmean(means, AXIS), each

    specs = (PartitionSpec(), PartitionSpec(AXIS))
    return jax.shard_map(own_share, mesh=mesh, in_specs=specs, out_specs=specs, check_vma=False)(weights, batch)


def _regrouped(x: jax.Array, sharding: NamedSharding) -> jax.Array:
    return jax.make_array_from_single_device_arrays(x.shape, sharding, [shard.data for shard in x.addressable_shards])


def _place(tree: PyTree, mesh: Mesh | None, partition: PartitionSpec) -> PyTree:
    return tree if mesh is None else lax.with_sharding_constraint(tree, NamedSharding(mesh, partition))

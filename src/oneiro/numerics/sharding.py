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
    return averaged_over_shares(lambda share: (None, work(share)), batch, mesh)[1]


def averaged_over_shares(
    work: Callable[[PyTree], tuple[PyTree, PyTree]], batch: PyTree, mesh: Mesh | None
) -> tuple[PyTree, PyTree]:
    """As `in_shares`, for work that returns means over its share, and then results for each example.

    Left to itself, XLA repeats on every device whatever loops over the batch or merges it with another axis.
    """
    if mesh is None:
        return work(batch)
    size = len(jax.tree.leaves(batch)[0])
    require_even(size, mesh.size, f"a batch of {size}", "choose settings that make it")
    # Traced inside `shard_map`, work could not index an array that it closes over. So it is traced here, as one call.
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((size // mesh.size, *x.shape[1:]), x.dtype), batch)
    program, results = jax.make_jaxpr(jax.jit(work), return_shape=True)(shapes)

    def own_share(closed_over: PyTree, share: PyTree) -> tuple[PyTree, PyTree]:
        leaves = jax.core.eval_jaxpr(program.jaxpr, closed_over, *jax.tree.leaves(share))
        means, each = jax.tree.unflatten(jax.tree.structure(results), leaves)
        return lax.pmean(means, AXIS), each

    specs = (PartitionSpec(), PartitionSpec(AXIS))
    return jax.shard_map(own_share, mesh=mesh, in_specs=specs, out_specs=specs, check_vma=False)(program.consts, batch)


def require_even(count: int, devices: int, subject: str, remedy: str) -> None:
    """Refuse a count that the devices cannot share. The nearest that they can follow the `remedy`."""
    if spare := count % devices:
        nearest = " or ".join(str(n) for n in (count - spare, count - spare + devices) if n)
        raise OneiroError(f"{subject} cannot be shared evenly by {devices} devices", f"{remedy} {nearest}")


def _regrouped(x: jax.Array, sharding: NamedSharding) -> jax.Array:
    return jax.make_array_from_single_device_arrays(x.shape, sharding, [shard.data for shard in x.addressable_shards])


def _place(tree: PyTree, mesh: Mesh | None, partition: PartitionSpec) -> PyTree:
    return tree if mesh is None else lax.with_sharding_constraint(tree, NamedSharding(mesh, partition))

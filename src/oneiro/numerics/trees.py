"""Reshape pytrees of arrays, and store them as flat dicts named by key path."""

from typing import Any

import jax
import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree


def merge_axes(tree: PyTree) -> PyTree:
    """Join every leaf's two leading axes."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def swap_axes(tree: PyTree) -> PyTree:
    """Swap every leaf's two leading axes."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)


def leaves_by_name(tree: PyTree) -> dict[str, Any]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def name_leaves(tree: PyTree) -> dict[str, np.ndarray]:
    """Return every leaf as NumPy can store it."""
    return {name: np.asarray(jax.random.key_data(x) if is_key(x) else x) for name, x in leaves_by_name(tree).items()}


def fill_tree(template: PyTree, arrays: dict[str, np.ndarray]) -> PyTree:
    """Return a tree on the device, shaped like `template`, from what `name_leaves` gave."""

    def fill(path: Any, wanted: Any) -> jax.Array:
        found: Any = arrays.get(_name(path))
        if found is not None and is_key(wanted):
            found = jax.random.wrap_key_data(found)
        if found is None or (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            raise OneiroError(
                f"the checkpoint does not fit the run's settings at {_name(path)}",
                "undo any change to the run's config.yaml",
            )
        return jax.device_put(found)

    return jax.tree.map_with_path(fill, template)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

"""Rows, actions and places as bytes."""

import struct
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from oneiro.core.archive import Place, Trail
from oneiro.core.interfaces import PyTree
from oneiro.core.spec import Spec
from oneiro.core.step import Action

Arrays = dict[str, np.ndarray]
_PAIR = struct.Struct("<ii")


class Packer:
    """Turns a tree of arrays into one array of records and back. `example` has one leading axis."""

    def __init__(self, example: PyTree) -> None:
        leaves = jax.tree.leaves(example)
        self._structure: Any = jax.tree.structure(example)
        self.record = np.dtype([(str(index), leaf.dtype, leaf.shape[1:]) for index, leaf in enumerate(leaves)])

    def records(self, tree: PyTree, axes: int = 1) -> np.ndarray:
        leaves = jax.tree.leaves(tree)
        records = np.empty(leaves[0].shape[:axes], self.record)
        for index, leaf in enumerate(leaves):
            records[str(index)] = leaf
        return records

    def tree(self, records: np.ndarray) -> PyTree:
        return self._structure.unflatten([records[name].copy() for name in self.record.names or ()])

    def pick(self, tree: PyTree, where: PyTree) -> list[bytes]:
        """Return the records at these indices, each as bytes."""
        return [each.tobytes() for each in self.records(jax.tree.map(lambda x: np.asarray(x)[where], tree))]

    def read(self, packed: bytes) -> np.ndarray:
        return np.frombuffer(packed, self.record)


class ActionPacker(Packer):
    """Keeps a discrete action in as few bytes as hold it."""

    def __init__(self, spec: Spec) -> None:
        self._zero = spec.zero_action(1)
        narrow = {f.key: np.min_scalar_type(max(f.classes) - 1) for f in spec.action if f.kind == "discrete"}
        super().__init__({key: zero.astype(narrow.get(key, zero.dtype)) for key, zero in self._zero.items()})

    def actions(self, trail: Trail) -> Action:
        return {key: x.astype(self._zero[key].dtype) for key, x in self.tree(self.read(trail.actions)).items()}


def seed_pair(step: int, seed: int) -> bytes:
    return _PAIR.pack(step, seed)


def seed_pairs(trail: Trail) -> list[tuple[int, int]]:
    return list(_PAIR.iter_unpack(trail.seeds))


def shortened(trail: Trail, steps: int, of: int) -> Trail:
    """Return the first `steps` of a trail that has `of` in all."""
    reset, *later = seed_pairs(trail)
    seeds = b"".join(seed_pair(*pair) for pair in [reset, *(pair for pair in later if pair[0] < steps)])
    return Trail(seeds, trail.actions[: len(trail.actions) // of * steps])


def store_places(name: str, places: Sequence[Place]) -> Arrays:
    parts = [part for place in places for part in (*place.trail, place.row, place.snapshot)]
    numbers = [(place.steps, place.earned, place.ended) for place in places]
    return {
        f"{name}/bytes": np.frombuffer(b"".join(parts), np.uint8),
        f"{name}/sizes": np.array([len(part) for part in parts], np.int64).reshape(-1, 4),
        f"{name}/numbers": np.array(numbers, np.float64).reshape(-1, 3),
    }


def stored_places(name: str, arrays: Arrays) -> list[Place]:
    whole, sizes = arrays[f"{name}/bytes"], arrays[f"{name}/sizes"]
    parts = [part.tobytes() for part in np.split(whole, sizes.cumsum())]
    numbers, fours = arrays[f"{name}/numbers"].tolist(), zip(*[iter(parts)] * 4, strict=False)
    return [
        Place(Trail(seeds, actions), int(steps), total, bool(ended), row, snapshot)
        for (steps, total, ended), (seeds, actions, row, snapshot) in zip(numbers, fours, strict=True)
    ]

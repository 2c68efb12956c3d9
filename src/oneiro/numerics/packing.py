"""Pytrees that are quick to hand to compiled calls. Taking modules apart runs Python, at some microseconds a field."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax

from oneiro.core.interfaces import PyTree
from oneiro.core.step import Array, Step


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed:
    """A pytree that has been taken apart once."""

    leaves: list[Array]
    structure: Any = field(metadata={"static": True})

    @classmethod
    def of(cls, tree: PyTree) -> Self:
        return cls(*jax.tree.flatten(tree))

    def opened(self) -> PyTree:
        return self.structure.unflatten(self.leaves)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PackedPolicy(Packed):
    """A `Policy`, which is opened only while it is traced."""

    def initial(self, lanes: int) -> PyTree:
        return self.opened().initial(lanes)

    def noise(self, key: Array) -> PyTree:
        return self.opened().noise(key)

    def __call__(self, carry: PyTree, step: Step, noise: PyTree) -> PyTree:
        return self.opened()(carry, step, noise)

"""A policy's noise, and calling a policy from Python as cheaply as JAX allows."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.interfaces import Policy, PyTree
from oneiro.core.step import Action, Array, Step
from oneiro.envs.keys import POLICY, episode_key


def draw_noise(policy: Policy, seed: Array, elapsed: Array, length: int) -> PyTree:
    """Return noise for (length, lanes) rows, counted on from the episodes that the lanes are in."""
    draw = jax.vmap(lambda seed, row: policy.noise(episode_key(POLICY, seed, row)))
    return jax.vmap(draw, (None, 0))(seed, elapsed + jnp.arange(length)[:, None])


class HostActor:
    """Acts for `length` rows with one compiled call each.

    A call costs little more than its transfers, so the policy is flattened once and the noise stays on
    the device with the number of its next row.
    """

    def __init__(self, policy: Policy, carry: PyTree, seed: np.ndarray, elapsed: np.ndarray, length: int) -> None:
        self.carry = carry
        self._noise, self._row = _begin(policy, seed, elapsed, length)
        self._leaves, structure = jax.tree.flatten(policy)
        self._act, self._details = _compile(structure)

    def act(self, step: Step) -> Action:
        self.carry, self._row, action = self._act(self._leaves, self.carry, step, self._noise, self._row)
        return {key: np.array(value) for key, value in action.items()}

    def details(self, step: Step) -> dict[str, Array]:
        """Return the details that `act` would come with, without moving on."""
        return self._details(self._leaves, self.carry, step, self._noise, self._row)


@functools.partial(jax.jit, static_argnums=3)
def _begin(policy: Policy, seed: Array, elapsed: Array, length: int) -> tuple[PyTree, Array]:
    return draw_noise(policy, seed, elapsed, length), jnp.int32(0)


@functools.lru_cache(maxsize=64)
def _compile(structure: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def call(leaves: list[Array], carry: PyTree, step: Step, noise: PyTree, row: Array) -> PyTree:
        return structure.unflatten(leaves)(carry, step, jax.tree.map(lambda x: x[row], noise))

    def act(leaves: list[Array], carry: PyTree, step: Step, noise: PyTree, row: Array) -> PyTree:
        carry, action, _ = call(leaves, carry, step, noise, row)
        return carry, row + 1, action

    return jax.jit(act), jax.jit(lambda *arguments: call(*arguments)[2])

"""A policy's noise, and calling a policy from Python at the least cost."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.interfaces import Policy, PyTree
from oneiro.core.step import Action, Array, Step
from oneiro.envs.keys import POLICY, episode_key
from oneiro.numerics.transcription import Flat, transcribe


def draw_noise(policy: Policy, seed: Array, elapsed: Array, length: int) -> PyTree:
    """Return noise for (length, lanes) rows, counted on from the episodes that the lanes are in."""
    draw = jax.vmap(lambda seed, row: policy.noise(episode_key(POLICY, seed, row)))
    return jax.vmap(draw, (None, 0))(seed, elapsed + jnp.arange(length)[:, None])


class HostActor:
    """Acts for `length` rows: in NumPy if the policy is small, or else with one compiled call each."""

    def __init__(self, policy: Policy, carry: PyTree, seed: np.ndarray, elapsed: np.ndarray, length: int) -> None:
        self.carry = carry
        self._policy = policy
        self._noise = jax.tree.map(np.asarray, _draw_noise(policy, seed, elapsed, length))
        self._noise_count = len(jax.tree.leaves(self._noise))
        self._row = 0
        self._bound: dict[Any, tuple[Flat, Any]] = {}

    def act(self, step: Step) -> Action:
        inputs, structure = jax.tree.flatten((self.carry, step, self._noise))
        # The noise comes last, and only its next row is passed on.
        for index in range(len(inputs) - self._noise_count, len(inputs)):
            inputs[index] = inputs[index][self._row]
        if (bound := self._bound.get(structure)) is None:
            bound = self._bound[structure] = _bind(self._policy, structure, inputs)
        self.carry, action = bound[1].unflatten(bound[0](inputs))
        self._row += 1
        return action

    def details(self, step: Step) -> dict[str, Array]:
        """Return the details that `act` would come with, without moving on."""
        return _details(self._policy, self.carry, step, jax.tree.map(lambda x: x[self._row], self._noise))


_draw_noise = jax.jit(draw_noise, static_argnums=3)
_details = jax.jit(lambda policy, *inputs: policy(*inputs)[2])


def _bind(policy: Policy, structure: Any, inputs: list[Array]) -> tuple[Flat, Any]:
    """Return the policy as a function of flat inputs, and the structure of its carry and action."""
    weights, policy_structure = jax.tree.flatten(policy)
    forms = tuple(tuple([(x.shape, x.dtype) for x in leaves]) for leaves in (weights, inputs))
    bind, outputs = _prepare(policy_structure, structure, forms)
    return bind(weights), outputs


def _form(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True))


@functools.lru_cache(maxsize=64)
def _prepare(policy_structure: Any, structure: Any, forms: Any) -> tuple[Callable[[list[Array]], Flat], Any]:
    @jax.jit
    def act(weights: list[Array], inputs: list[Array]) -> PyTree:
        return policy_structure.unflatten(weights)(*structure.unflatten(inputs))[:2]

    forms = [[_form(*leaf) for leaf in leaves] for leaves in forms]
    carry, action = act.eval_shape(*forms)
    outputs, kept = jax.tree.structure((carry, action)), len(jax.tree.leaves(carry))

    def compiled(weights: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        results = jax.tree.leaves(act(weights, inputs))
        return [*results[:kept], *map(np.array, results[kept:])]  # The carry stays on the device.

    in_numpy = transcribe(lambda *flat: jax.tree.leaves(act(*flat)), *forms)
    return in_numpy or (lambda weights: functools.partial(compiled, weights)), outputs

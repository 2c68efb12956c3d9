"""Collect from a host environment of which each host steps some lanes."""

from typing import Any

import jax
import numpy as np

from oneiro.core.interfaces import Policy, PyTree, Setup
from oneiro.core.step import Step
from oneiro.envs.collection import act_on_host
from oneiro.envs.host import HostEnv
from oneiro.envs.sources import Acted, PythonSource, Tally, Work
from oneiro.numerics.sharding import own_copy, replicate
from oneiro.runs.hosts.party import Party

_ACTIONS = "actions/"


class SharedLanes:
    """A `Collector`. After acting, every host has the rows of all lanes, just as a single one would have made them."""

    current: Step

    def __init__(self, env: HostEnv, setup: Setup, party: Party) -> None:
        self._env, self.setup, self.codec, self._party = env, setup, env.codec, party
        self.replay: Any = None
        self._own = slice(party.index * env.lanes, (party.index + 1) * env.lanes)
        env.lanes_of_run = setup.lanes

    def start(self, seeds: np.ndarray, *, once: bool = False) -> None:
        self.current = self._joined(self._env.reset(seeds[self._own], once=once), 0)

    def run(self, work: Work, state: PyTree, progress: float) -> tuple[PyTree, PyTree, Tally]:
        return PythonSource(self._act, self.setup, progress, self.replay).run(work, state)

    def save(self) -> dict[str, np.ndarray]:
        parts = [part.arrays for part in self._party.exchange(self._env.save())]
        return {name: _joined_column(name, [part[name] for part in parts]) for name in parts[0]}

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        own = {name: x[:, self._own] if name.startswith(_ACTIONS) else x[self._own] for name, x in saved.items()}
        answers = self._party.exchange(returned=self._env.restore(own))
        self.current = self._joined(self._env.current, 0)
        return all(answer.values["returned"] for answer in answers)

    def _act(self, policy: Policy, carry: PyTree, length: int) -> Acted:
        policy, carry = own_copy(replicate((policy, carry), self.setup.mesh), None)
        carry = jax.tree.map(lambda x: np.asarray(x)[self._own], carry)
        keeps_carry = bool(self.replay and self.replay.plan.keeps_carry)
        carry, *rows = act_on_host(self._env.current, self._env.step, policy, carry, length, keeps_carry=keeps_carry)
        carry, rollout, carries = self._joined((jax.tree.map(lambda x: x[None], carry), *rows), 1)
        self.current = jax.tree.map(lambda x: x[-1], rollout)
        return jax.tree.map(lambda x: x[0], carry), rollout, carries

    def _joined(self, tree: PyTree, axis: int) -> PyTree:
        leaves, structure = jax.tree.flatten(tree)
        own = {str(number): np.asarray(leaf) for number, leaf in enumerate(leaves)}
        parts = self._party.exchange(own)
        return jax.tree.unflatten(structure, [np.concatenate([x.arrays[name] for x in parts], axis) for name in own])


def _joined_column(name: str, parts: list[np.ndarray]) -> np.ndarray:
    if not name.startswith(_ACTIONS):
        return np.concatenate(parts)
    # Each host has kept actions back to the start of its own longest episode.
    rows = max(map(len, parts))
    return np.concatenate([np.concatenate([np.zeros((rows - len(x), *x.shape[1:]), x.dtype), x]) for x in parts], 1)

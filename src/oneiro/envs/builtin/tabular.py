"""Environments that are a table of transitions."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jaxtyping import Array

from oneiro.core.errors import OneiroError

Outcomes = Sequence[tuple[float, int, float, bool]]
"""Each is a probability, the next state, the reward and whether it is terminal."""


class Tabular:
    def __init__(
        self,
        table: Mapping[int, Mapping[int, Outcomes]],
        start: Sequence[float],
        *,
        time_limit: int | None = None,
        masks: np.ndarray | None = None,
    ) -> None:
        states, actions = len(table), len(table[0])
        self.observation_space: Discrete = Discrete(states)
        self.action_space: Discrete = Discrete(actions)
        self.time_limit = time_limit
        rows = np.zeros((states, actions, max(len(o) for row in table.values() for o in row.values()), 4))
        for state, action in np.ndindex(states, actions):
            rows[state, action, : len(table[state][action])] = table[state][action]
        self._thresholds = _thresholds(rows[..., 0])
        self._outcomes = rows[..., 1:].astype(np.float32)
        self._start = _thresholds(np.asarray(start))
        if masks is not None:
            self.action_mask = lambda state: jnp.asarray(masks)[state]

    def reset(self, key: Array) -> Array:
        return _choose(self._start, key)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, Array]:
        outcome = _choose(jnp.asarray(self._thresholds)[state, action], key)
        state, reward, terminal = jnp.asarray(self._outcomes)[state, action, outcome]
        return state.astype(jnp.int32), reward, terminal > 0

    def observe(self, state: Array) -> Array:
        return state


def _thresholds(probabilities: np.ndarray) -> np.ndarray:
    total = probabilities.cumsum(-1)
    return (total / total[..., -1:])[..., :-1].astype(np.float32)


def _choose(thresholds: Any, key: Array) -> Array:
    return (jax.random.uniform(key) >= thresholds).sum()


def twin_from_tables(env_id: str, **kwargs: Any) -> Tabular:
    """Read the transition table of one of Gymnasium's toy-text environments."""
    if kwargs.get("fickle_passenger"):
        raise OneiroError("a fickle passenger is not in Taxi's transition table", f"use env={env_id}")
    env: Any = gymnasium.make(env_id, **kwargs)
    inner = env.unwrapped
    masks = np.array([inner.action_mask(state) for state in inner.P]) if hasattr(inner, "action_mask") else None
    limit = env.spec.max_episode_steps
    return Tabular(inner.P, inner.initial_state_distrib, time_limit=limit, masks=masks)


def bandit(chances: Sequence[float] = (0.1, 1.0)) -> Tabular:
    """One pull an episode; each arm pays 1 with its own chance."""
    if not len(chances) or not all(0 <= chance <= 1 for chance in chances):
        raise OneiroError(f"the bandit's chances cannot be {chances}", "give each arm a number from 0 to 1")
    arms = {arm: [(chance, 0, 1.0, True), (1 - chance, 0, 0.0, True)] for arm, chance in enumerate(chances)}
    return Tabular({0: arms}, [1.0])

"""Add a compiled environment under an id of its own, check it, and train on it."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from gymnasium.spaces import Discrete

import oneiro
from oneiro.checks import check_env


@dataclass(frozen=True)
class Corridor:
    """Walk left or right. Reaching the right end pays 1."""

    length: int = 8
    time_limit: int = 12
    action_space = Discrete(2)

    @property
    def observation_space(self) -> Discrete:
        return Discrete(self.length)

    def reset(self, key: jax.Array) -> jax.Array:
        return jax.random.randint(key, (), 0, self.length - 1)

    def step(self, state: jax.Array, action: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        state = jnp.maximum(state + 2 * action - 1, 0)
        arrived = state == self.length - 1
        return state, 1.0 * arrived, arrived

    def observe(self, state: jax.Array) -> jax.Array:
        return state


class Toys:
    def names(self) -> list[str]:
        return ["corridor"]

    def make(self, name: str, **kwargs: Any) -> Corridor:
        return Corridor(**kwargs)


oneiro.register_suite("toys", Toys())
check_env("toys:corridor")
print(f"mean return {oneiro.train('ppo', env='toys:corridor', steps=10_000).mean_return}")

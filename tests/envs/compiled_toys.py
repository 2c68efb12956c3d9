"""Small simulators and a policy in JAX."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from oneiro.core.interfaces import Setup
from oneiro.envs.collection import make_collector


@dataclass(frozen=True)
class Walker:
    """Walks at random until it leaves [-2, 2]. It shows its place, a picture and a sign, and has a mask."""

    time_limit = 7
    observation_space = Dict(
        place=Box(-9, 9, (1,)), picture=Box(0, 255, (3, 16, 16), np.uint8), side=Discrete(3, start=-1)
    )
    action_space = Discrete(3, start=-1)

    def reset(self, key):
        return jax.random.randint(key, (), -1, 2)

    def step(self, state, action, key):
        state = state + action + jax.random.randint(key, (), -1, 2)
        return state, state / 2, jnp.abs(state) > 2

    def observe(self, state):
        picture = jnp.broadcast_to(100 + 8 * state + 4 * jnp.arange(16), (3, 16, 16)).astype(jnp.uint8)
        return {"place": state[None].astype(jnp.float32), "picture": picture, "side": jnp.sign(state)}

    def action_mask(self, state):
        return jnp.array([state != -1, True, state != 1])


@dataclass(frozen=True)
class Clock:
    """Observes and pays its step's number. A fault strikes at step 3."""

    fault: str | None = None
    time_limit = 5
    observation_space = Dict(hand=Discrete(100), time=Box(0, np.inf, (1,)))
    action_space = Discrete(2)

    def reset(self, key):
        return 0.0

    def step(self, state, action, key):
        return state + 1, self._spoil("reward", state + 1, jnp.inf), False

    def observe(self, state):
        time = self._spoil("obs", state, jnp.nan) * jnp.ones(2 if self.fault == "shape" else 1)
        return {"hand": self._spoil("range", state, 100).astype(int), "time": time}

    def action_mask(self, state):
        return jnp.full(2, self._spoil("mask", state, -1) >= 0)

    def _spoil(self, fault, state, bad):
        return jnp.where((self.fault == fault) & (state == 3), bad, state)


class RandomPolicy(NamedTuple):
    """Picks uniformly among the allowed actions of a `Discrete` space."""

    logits: jax.Array

    def initial(self, lanes):
        return None

    def noise(self, key):
        return jax.random.gumbel(key, self.logits.shape)

    def __call__(self, carry, step, noise):
        scores = jnp.where(step.extras.get("action_mask", True), self.logits + noise, -jnp.inf)
        return carry, {"action": scores.argmax(-1)}, {}


def started(env, seeds):
    collector = make_collector(env, Setup(env.codec.spec, env.lanes))
    collector.start(np.array(seeds, np.int32))
    return collector


def collect(collector):
    """Return 20 more rows after the current one, and their tally."""
    policy = RandomPolicy(jnp.zeros(collector.setup.spec.action[0].classes))
    return collector.run(_twenty_rows, policy, 0.0)[1:]


def _twenty_rows(policy, source):
    return policy, source.collect(policy, None, 20)[1]

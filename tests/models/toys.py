"""A world whose rules are known, and an algorithm whose world model simply knows them."""

from dataclasses import dataclass

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro.core.interfaces import Stage
from oneiro.core.registry import ALGORITHMS
from oneiro.core.replay import ReplayPlan
from oneiro.core.spec import ModelSpec

TRACK = "tests.models.toys:Track"
END, LIMIT = 12, 9


def sights(place, xp=np):
    """What is seen at whole-numbered places."""
    picture = xp.broadcast_to((xp.arange(16) == place[..., None])[..., None, :, None], (*place.shape, 9, 16, 3))
    return (200 * picture).astype(np.uint8), place[..., None].astype(np.float32), place % 2


class Track(gymnasium.Env):
    """Start at 0, 1 or 2 and go 1 to 3 places a step, paid the place reached. From 12 on, the episode is over."""

    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (9, 16, 3), np.uint8),
        numbers=spaces.Tuple([spaces.Box(0, 20, (1,)), spaces.Discrete(2, start=-1)]),
    )
    action_space = spaces.Box(1, 3, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = np.array(self.np_random.integers(3)), 0
        return self.see(), {}

    def step(self, action):
        self.place, self.steps = np.array(self.place + round(float(action[0]))), self.steps + 1
        return self.see(), float(self.place), bool(self.place >= END), self.steps == LIMIT, {}

    def see(self):
        picture, place, parity = sights(self.place)
        return {"picture": picture, "numbers": (place, int(parity) - 1)}


class Blind(eqx.Module):
    """A world model without a decoder."""

    spec: ModelSpec = eqx.field(static=True)

    def initial(self, batch):
        return {"place": jnp.zeros(batch)}

    def noise(self, key):
        return jax.random.uniform(key)

    def observe(self, state, step, noise):
        return {"place": step.obs["numbers/0"].reshape(len(step.first), -1)[:, -1]}

    def step(self, state, action, noise):
        place = state["place"] + jnp.rint(2 + jnp.clip(action["action"][:, 0], -1, 1))
        return {"place": place}, place, jnp.where(place >= END, 0.9, 0.1)


class Knowing(Blind):
    def decode(self, state):
        picture, place, parity = sights(jnp.rint(state["place"]).astype(int), jnp)
        return {"picture": picture, "numbers/0": place, "numbers/1": parity}


class Slow(eqx.Module):
    def initial(self, lanes):
        return None

    def noise(self, key):
        return jnp.zeros(())

    def __call__(self, carry, step, noise):
        return None, {"action": jnp.full((len(step.first), 1), -1.0)}, {}


class State(eqx.Module):
    model: Blind
    advances: jax.Array


@dataclass(frozen=True)
class Oracle:
    lanes: int = 2
    decodes: bool = True

    def init(self, setup, key):
        return State((Knowing if self.decodes else Blind)(ModelSpec(setup.spec.obs, setup.spec.action)), jnp.zeros(()))

    def replay(self, setup):
        return ReplayPlan(1000, 2)

    def stages(self):
        return [Stage("train", self.advance)]

    def policy(self, state, *, greedy):
        return Slow()

    def world_model(self, state):
        return state.model

    def advance(self, state, source):
        source.collect(Slow(), None, 50)
        return State(state.model, state.advances + 1), {}


@pytest.fixture
def know(monkeypatch):
    """Return a function that makes a run of `Oracle` in a folder."""
    monkeypatch.setattr(ALGORITHMS, "_items", dict(ALGORITHMS._items))
    monkeypatch.setattr("oneiro.runs.curve.draw_curve", lambda *_, **__: None)
    oneiro.register_algorithm("oracle", Oracle)

    def train(out="known", **settings):
        settings = {"env": TRACK, "steps": 150, "trainer": {"eval_every": None, "eval_episodes": 4}} | settings
        return oneiro.train("oracle", out=out, quiet=True, **settings)

    return train

"""A world model as a `Simulator`."""

from typing import Any

import jax
import jax.numpy as jnp

from oneiro.core.interfaces import PyTree, WorldModel
from oneiro.core.step import Array
from oneiro.data.starts import Starts
from oneiro.envs.codec import Codec
from oneiro.envs.mirror import Mirror
from oneiro.models.rollouts import decoded, encode, require_decoder
from oneiro.numerics.noise import draw


class Dream:
    """An episode begins from a real start, and ends where the model finds an end more likely than not."""

    def __init__(self, model: WorldModel, codec: Codec, starts: Starts) -> None:
        require_decoder(model)
        self._model, self._starts, self._mirror = model, starts.rows, Mirror(codec, model.spec.obs)
        self._actions = codec.actions
        self._masks = [field.key for field in model.spec.obs if field.key in codec.observed_mask.keys]
        self.observation_space, self.action_space = self._mirror.observations.space, codec.actions.space
        self.time_limit = int(starts.longest)

    def reset(self, key: Array) -> PyTree:
        choice_key, key = jax.random.split(key)
        choice = jax.random.randint(choice_key, (), 0, len(self._starts.first))
        rows = jax.tree.map(lambda x: jnp.asarray(x)[choice][:, None], self._starts)
        return encode(self._model, self._model.initial(1), rows, key)

    def step(self, state: PyTree, action: Any, key: Array) -> tuple[PyTree, Array, Array]:
        action = jax.tree.map(lambda x: x[None], self._mirror.action(self._actions.flatten(action), jnp))
        state, reward, end = self._model.step(state, action, draw(self._model.noise, key, (1,)))
        return state, reward[0], end[0] > 0.5

    def observe(self, state: PyTree) -> Any:
        seen = decoded(self._model, state)
        # An imagined mask that allows no action would stop the run, so it allows them all.
        seen |= {key: jnp.where((seen[key] > 0.5).any(), seen[key], 1) for key in self._masks}
        obs = self._mirror.observation(seen, jnp)
        return self._mirror.observations.unflatten(lambda key: obs[key][0])

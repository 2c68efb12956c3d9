"""The three parts as one `WorldModel`, whose actions are latent."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oneiro.core.spec import ModelSpec
from oneiro.core.step import Action, Step
from oneiro.models.genie.actions import LatentActions
from oneiro.models.genie.dynamics import Dynamics
from oneiro.models.genie.tokenizer import Frames, Tokenizer
from oneiro.nn.space_time import Past


class Scene(NamedTuple):
    tokens: Int[Array, "batch tokens"]
    frames: Frames
    """What the tokens decode to."""
    dynamics: Past
    decoder: Past
    observed: Frames
    """The latest real frame. With the two encoders' pasts, it serves only while real frames follow each other."""
    encoder: Past
    action_encoder: Past


class GenieModel(eqx.Module):
    tokenizer: Tokenizer
    actions: LatentActions
    dynamics: Dynamics
    spec: ModelSpec = eqx.field(static=True)
    sampling_steps: int = eqx.field(static=True)
    temperature: float = eqx.field(static=True)

    def initial(self, batch: int) -> Scene:
        tokens = jnp.zeros((batch, self.tokenizer.patching.count), jnp.int32)
        blank = jnp.zeros((batch, *self.spec.obs[0].shape), jnp.uint8)
        encoders = (self.tokenizer.encoder.empty(batch), self.actions.encoder.empty(batch))
        return Scene(tokens, blank, self.dynamics.empty(batch), self.tokenizer.decoder.empty(batch), blank, *encoders)

    def noise(self, key: Array) -> Float[Array, "steps tokens"]:
        count = self.tokenizer.patching.count
        return jax.random.uniform(key, (min(self.sampling_steps, count), count))

    def observe(self, state: Scene, step: Step, noise: Array) -> Scene:
        """The action is inferred from the frames. A real frame that follows an imagined one counts as a first."""
        frames, first = step.obs[self.spec.obs[0].key], step.first | (state.encoder.seen == 0)
        state = jax.tree.map(lambda x: jnp.where(first.reshape(-1, *[1] * (x.ndim - 1)), jnp.zeros_like(x), x), state)
        tokens, encoder = self.tokenizer.encode(frames, state.encoder)
        before = jnp.where(first[:, None, None, None], frames, state.observed)
        action, action_encoder = self.actions.follow(frames, before, state.action_encoder)
        state = state._replace(tokens=jnp.where(first[:, None], self.dynamics.mask, state.tokens))
        state = self._followed_by(state, tokens, self.actions.codebook.vectors(action) * ~first[:, None])
        return state._replace(observed=frames, encoder=encoder, action_encoder=action_encoder)

    def step(self, state: Scene, action: Action, noise: Array) -> tuple[Scene, Array, Array]:
        code = self.actions.codebook.vectors(action[self.spec.action[0].key])
        tokens = self.dynamics.generate(state.tokens, code, state.dynamics, noise, self.temperature)
        state, nothing = self._followed_by(state, tokens, code), jnp.zeros(len(tokens))
        return state._replace(encoder=state.encoder.restarted(True)), nothing, nothing

    def decode(self, state: Scene) -> dict[str, Array]:
        return {self.spec.obs[0].key: state.frames}

    def infer_actions(self, obs: dict[str, Array]) -> Action:
        return {self.spec.action[0].key: self.actions.infer(obs[self.spec.obs[0].key].swapaxes(0, 1)).T}

    def _followed_by(self, state: Scene, tokens: Array, code: Array) -> Scene:
        _, dynamics = self.dynamics.extend(tokens, state.tokens, code, state.dynamics)
        frames, decoder = self.tokenizer.decode(tokens, state.decoder)
        return state._replace(tokens=tokens, frames=frames, dynamics=dynamics, decoder=decoder)

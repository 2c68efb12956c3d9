"""How the latent state moves on: a recurrent core, a prior that guesses and a posterior that has seen."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from oneiro.nn.block_gru import BlockGRU
from oneiro.nn.normed import Head, Layer
from oneiro.numerics.latents import OneHot

BLOCKS = 8
_UNIFORM_SHARE = 0.01


class Latent(NamedTuple):
    """The model's state, in float32 at any precision."""

    recurrent: Float[Array, "*batch recurrent"]
    stochastic: Float[Array, "*batch classes*variables"]


class Dynamics(eqx.Module):
    read_recurrent: Layer
    read_stochastic: Layer
    read_action: Layer
    core: BlockGRU
    prior_head: Head
    posterior_head: Head
    variables: int = eqx.field(static=True)
    precision: str = eqx.field(static=True)

    def __init__(
        self,
        *,
        actions: int,
        embedding: int,
        units: int,
        recurrent: int,
        variables: int,
        classes: int,
        precision: str,
        key: Array,
    ) -> None:
        keys = iter(jax.random.split(key, 6))
        self.read_recurrent = Layer(recurrent, units, key=next(keys))
        self.read_stochastic = Layer(variables * classes, units, key=next(keys))
        self.read_action = Layer(actions, units, key=next(keys))
        self.core = BlockGRU(3 * units, recurrent, BLOCKS, key=next(keys))
        self.prior_head = Head(recurrent, [units] * 2, variables * classes, key=next(keys))
        self.posterior_head = Head(recurrent + embedding, [units], variables * classes, key=next(keys))
        self.variables, self.precision = variables, precision

    def initial(self, batch: int) -> Latent:
        widths = (len(layer.linear.weight) for layer in (self.read_recurrent, self.read_stochastic))
        return Latent(*(jnp.zeros((batch, width)) for width in widths))

    def features(self, state: Latent) -> Float[Array, "*batch features"]:
        return jnp.concatenate(state, -1).astype(self.precision)

    def prior(self, recurrent: Float[Array, "*batch recurrent"]) -> OneHot:
        return self._distribution(self.prior_head(recurrent.astype(self.precision)))

    def imagine(
        self, state: Latent, action: Float[Array, "batch actions"], noise: Float[Array, "batch variables"]
    ) -> Latent:
        """Move on by `action` without an observation."""
        recurrent = self._recur(state, self._read_action(action))
        return Latent(recurrent, self.prior(recurrent).sample(noise).reshape(state.stochastic.shape))

    def observe(
        self,
        state: Latent,
        prev_action: Float[Array, "time batch actions"],
        embedding: Float[Array, "time batch embedding"],
        first: Bool[Array, "time batch"],
        noise: Float[Array, "time batch variables"],
    ) -> tuple[Latent, OneHot]:
        """Return the state and the posterior at every row, given the state before the first one."""

        def see(state: Latent, row: tuple[Array, ...]) -> tuple[Latent, tuple[Latent, OneHot]]:
            action, embedding, first, noise = row
            recurrent = self._recur(jax.tree.map(lambda x: jnp.where(first, 0, x), state), action)
            seen = jnp.concatenate([recurrent.astype(self.precision), embedding], -1)
            posterior = self._distribution(self.posterior_head(seen))
            state = Latent(recurrent, posterior.sample(noise).reshape(state.stochastic.shape))
            return state, (state, posterior)

        first = first[..., None]
        # A discrete action 0 is not a zero vector, so it is cleared after its encoding.
        action = self._read_action(jnp.where(first, 0, prev_action))
        return lax.scan(see, state, (action, embedding, first, noise))[1]

    def _read_action(self, action: Array) -> Array:
        return self.read_action((action / lax.stop_gradient(jnp.maximum(1, jnp.abs(action)))).astype(self.precision))

    def _recur(self, state: Latent, action: Array) -> Array:
        recurrent, stochastic = (x.astype(self.precision) for x in state)
        inputs = [self.read_recurrent(recurrent), self.read_stochastic(stochastic), action]
        return self.core(state.recurrent, jnp.concatenate(inputs, -1))

    def _distribution(self, logits: Array) -> OneHot:
        return OneHot.mixed(logits.reshape(*logits.shape[:-1], -1, self.variables), _UNIFORM_SHARE)

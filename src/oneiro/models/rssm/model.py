"""The whole world model: a `WorldModel`, and its losses on replayed rows."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float

from oneiro.core.spec import ModelSpec
from oneiro.core.step import Action, Step
from oneiro.models.rssm.dynamics import Dynamics, Latent
from oneiro.models.rssm.images import BorrowedEncoder, ImageDecoder, ImageEncoder, default_stages
from oneiro.models.rssm.vectors import VectorDecoder, VectorEncoder, as_vector
from oneiro.nn.normed import Head
from oneiro.numerics.latents import OneHot
from oneiro.numerics.moments import RunningMoments
from oneiro.numerics.symlog import TwoHot
from oneiro.numerics.trees import merge_axes


class Sizes(NamedTuple):
    units: int
    recurrent: int
    variables: int
    classes: int
    depth: int
    stages: int | None
    bins: int

    @property
    def features(self) -> int:
        return self.recurrent + self.variables * self.classes


class RSSM(eqx.Module):
    encoders: tuple[VectorEncoder | ImageEncoder | BorrowedEncoder, ...]
    dynamics: Dynamics
    decoders: tuple[VectorDecoder | ImageDecoder, ...]
    reward_head: Head
    continue_head: Head
    moments: dict[str, RunningMoments]
    """Of the observations that are standardised on the way in and restored on the way out. They get no gradient."""
    spec: ModelSpec = eqx.field(static=True)
    discount: float = eqx.field(static=True)
    """The continue head is trained to predict this where an episode goes on, and 0 where it has ended."""

    def __init__(
        self,
        spec: ModelSpec,
        sizes: Sizes,
        *,
        discount: float,
        normalise: bool,
        precision: str,
        borrowed: BorrowedEncoder | None = None,
        key: Array,
    ) -> None:
        keys = iter(jax.random.split(key, 7))
        units, recurrent, variables, classes, depth, stages, bins = sizes
        self.encoders, self.decoders = (), ()
        if vectors := tuple(field for field in spec.obs if field.kind != "image"):
            self.encoders += (VectorEncoder(vectors, units, key=next(keys)),)
            self.decoders += (VectorDecoder(vectors, sizes.features, units, key=next(keys)),)
        if images := tuple(field for field in spec.obs if field.kind == "image"):
            stages = stages or default_stages(images)
            self.encoders += (borrowed or ImageEncoder(images, depth, stages, key=next(keys)),)
            self.decoders += (
                ImageDecoder(images, recurrent, variables * classes, units, depth, stages, key=next(keys)),
            )
        self.dynamics = Dynamics(
            actions=sum(field.width for field in spec.action),
            embedding=sum(encoder.width for encoder in self.encoders),
            units=units,
            recurrent=recurrent,
            variables=variables,
            classes=classes,
            precision=precision,
            key=next(keys),
        )
        self.reward_head = Head(sizes.features, [units], bins, gain=0, key=next(keys))
        self.continue_head = Head(sizes.features, [units], 1, key=next(keys))
        self.moments = {f.key: RunningMoments.empty(f.shape) for f in spec.obs if normalise and f.kind == "continuous"}
        self.spec, self.discount = spec, discount

    def initial(self, batch: int) -> Latent:
        return self.dynamics.initial(batch)

    def noise(self, key: Array) -> Float[Array, " variables"]:
        return jax.random.uniform(key, (self.dynamics.variables,))

    def observe(self, state: Latent, step: Step, noise: Array) -> Latent:
        states, _ = self.follow(state, *jax.tree.map(lambda x: x[None], (step, noise)))
        return jax.tree.map(lambda x: x[0], states)

    def step(self, state: Latent, action: Action, noise: Array) -> tuple[Latent, Array, Array]:
        state = self.imagine(state, action, noise)
        reward, continuation = self.outcome(self.features(state))
        return state, reward, jnp.maximum(0, 1 - continuation / self.discount)

    def decode(self, state: Latent) -> dict[str, Array]:
        obs = {key: x for decoder in self.decoders for key, x in decoder(state, self.dynamics.precision).items()}
        return obs | {key: moments.restore(obs[key]) for key, moments in self.moments.items()}

    def having_seen(self, obs: dict[str, Array], weight: Float[Array, " batch"]) -> Self:
        """Return the model with a batch of observations added to its moments."""
        moments = {key: old.update(obs[key], weight) for key, old in self.moments.items()}
        return eqx.tree_at(lambda model: model.moments, self, moments) if moments else self

    def features(self, state: Latent) -> Float[Array, "*batch features"]:
        return self.dynamics.features(state)

    def imagine(self, state: Latent, action: Action, noise: Array) -> Latent:
        return self.dynamics.imagine(state, as_vector(self.spec.action, action), noise)

    def outcome(self, features: Float[Array, "*batch features"]) -> tuple[Array, Array]:
        """Return the reward paid on arriving, and the probability of going on times the discount."""
        return TwoHot(self.reward_head(features)).mean(), jax.nn.sigmoid(self.continue_head(features)[..., 0])

    def follow(self, state: Latent, rows: Step, noise: Array) -> tuple[Latent, OneHot]:
        """Observe (time, batch) rows. Return the state and the posterior at each."""
        obs = self._standardised(merge_axes(rows.obs))
        embedding = jnp.concatenate([encoder(obs, self.dynamics.precision) for encoder in self.encoders], -1)
        action = as_vector(self.spec.action, rows.prev_action)
        action, embedding = (x.reshape(*rows.first.shape, -1) for x in (action, embedding))
        return self.dynamics.observe(state, action, embedding, rows.first, noise)

    def losses(
        self, state: Latent, rows: Step, noise: Array, free_nats: float
    ) -> tuple[Latent, dict[str, Float[Array, "time*batch"]], dict[str, Array]]:
        """Observe (time, batch) rows. Return the states, and each loss term and metric at every row."""
        states, posterior = self.follow(state, rows, noise)
        flat, posterior, rows, noise = merge_axes((states, posterior, rows, noise))
        prior = self.dynamics.prior(flat.recurrent)
        if (gap := rows.extras.get("gap")) is not None:
            # Where a final observation was not recorded, its reward is predicted from the state that is expected.
            expected = prior.sample(noise).reshape(flat.stochastic.shape)
            flat = flat._replace(stochastic=jnp.where(gap[:, None], expected, flat.stochastic))
        features = self.features(flat)
        divergence = lax.stop_gradient(posterior).divergence(prior)
        continues = self.discount * ~rows.terminal
        terms = {
            "reward": TwoHot(self.reward_head(features)).cross_entropy(rows.reward),
            "continue": optax.sigmoid_binary_cross_entropy(self.continue_head(features)[:, 0], continues),
            "dynamics": jnp.maximum(free_nats, divergence),
            "representation": jnp.maximum(free_nats, posterior.divergence(lax.stop_gradient(prior))),
        }
        for decoder in self.decoders:
            terms |= decoder.losses(flat, self._standardised(rows.obs), self.dynamics.precision)
        return states, terms, {"latent/divergence": divergence, "latent/entropy": posterior.entropy()}

    def _standardised(self, obs: dict[str, Array]) -> dict[str, Array]:
        return obs | {key: moments.normalise(obs[key]) for key, moments in lax.stop_gradient(self.moments).items()}

"""A policy and a value function, with the normalisers that they were trained under."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from oneiro.core.interfaces import PyTree, Setup
from oneiro.core.spec import Field
from oneiro.core.step import Action, Step
from oneiro.nn.dense import MLP, Activation
from oneiro.nn.encoder import Encoder
from oneiro.numerics.distributions import (
    ActionDistribution,
    Categorical,
    Normal,
    action_noise,
    categorical,
    split_by_field,
)
from oneiro.numerics.moments import RunningMoments

_OBSERVATION_CLIP = 10.0


def normalised(obs: dict[str, Array], moments: dict[str, RunningMoments]) -> dict[str, Array]:
    return obs | {
        key: jnp.clip(of_key.normalise(obs[key]), -_OBSERVATION_CLIP, _OBSERVATION_CLIP)
        for key, of_key in moments.items()
    }


class Actor(eqx.Module):
    """Categorical over discrete fields; normal over continuous ones, with a learned, constant spread."""

    mlp: MLP
    log_std: dict[str, Array]
    fields: tuple[Field, ...] = eqx.field(static=True)

    @classmethod
    def create(cls, mlp: MLP, fields: tuple[Field, ...], std: float) -> Self:
        continuous = (field for field in fields if field.kind == "continuous")
        return cls(mlp, {field.key: jnp.full(field.size, math.log(std), jnp.float32) for field in continuous}, fields)

    def __call__(
        self, features: Float[Array, "batch features"], mask: Bool[Array, "batch classes"] | None
    ) -> ActionDistribution:
        return self.distribution(self.mlp(features), mask)

    def distribution(
        self, outputs: Float[Array, "batch width"], mask: Bool[Array, "batch classes"] | None
    ) -> ActionDistribution:
        parts: list[Categorical | Normal] = []
        for field, output in zip(self.fields, split_by_field(outputs, self.fields), strict=True):
            if field.kind == "discrete":
                parts.append(categorical(output, field.classes, mask))
            else:
                parts.append(Normal(output, jnp.broadcast_to(self.log_std[field.key], output.shape)))
        return ActionDistribution(self.fields, tuple(parts))


class Networks(NamedTuple):
    """All that gradients train. Actor and critic share only the image encoders."""

    encoder: Encoder
    actor: Actor
    critic: MLP


class ActorCritic(eqx.Module):
    """A `Policy`. Its critic predicts standardised values, so the scale of the rewards does not matter."""

    networks: Networks
    obs_moments: dict[str, RunningMoments]
    value_moments: RunningMoments
    greedy: bool = eqx.field(static=True, default=False)

    @classmethod
    def create(
        cls,
        setup: Setup,
        *,
        hidden: Sequence[int] | None,
        activation: Activation,
        initial_std: float,
        normalise_observations: bool,
        key: Array,
    ) -> Self:
        obs, action = setup.spec.obs, setup.spec.action
        if hidden is None:
            hidden = () if all(field.kind == "image" for field in obs) else (64, 64)
        encoder_key, actor_key, critic_key = jax.random.split(key, 3)
        encoder = Encoder(obs, setup.precision, key=encoder_key)
        outputs = sum(field.width for field in action)
        actor = MLP(encoder.width, hidden, outputs, activation=activation, output_gain=0.01, key=actor_key)
        # A critic that starts at 0 adds no noise of its own to small rewards.
        critic = MLP(encoder.width, hidden, 1, activation=activation, output_gain=0, key=critic_key)
        standardised = [field for field in obs if normalise_observations and field.kind == "continuous"]
        return cls(
            Networks(encoder, Actor.create(actor, action, initial_std), critic),
            {field.key: RunningMoments.empty(field.shape) for field in standardised},
            RunningMoments.empty(),
        )

    def predict(self, obs: dict[str, Array], mask: Array | None) -> tuple[ActionDistribution, Float[Array, " batch"]]:
        """Return the distribution of actions and the standardised value."""
        features = self.networks.encoder(normalised(obs, self.obs_moments))
        return self.networks.actor(features, mask), self.networks.critic(features)[:, 0]

    def replace(self, **changes: PyTree) -> Self:
        return dataclasses.replace(self, **changes)

    def initial(self, lanes: int) -> None:
        return None

    def noise(self, key: Array) -> dict[str, Array]:
        noise = action_noise(self.networks.actor.fields, key)
        return jax.tree.map(jnp.zeros_like, noise) if self.greedy else noise

    def __call__(self, carry: None, step: Step, noise: PyTree) -> tuple[None, Action, dict[str, Array]]:
        actions, value = self.predict(step.obs, step.extras.get("action_mask"))
        return carry, actions.sample(noise), actions.details() | {"value": self.value_moments.restore(value)}

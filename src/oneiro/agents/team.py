"""Several agents as one policy, which hands each its own observations and joins their actions."""

import itertools
from collections.abc import Callable, Sequence
from typing import Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from oneiro.agents.actor_critic import (
    AbstractActorCritic,
    Actor,
    Design,
    Head,
    Networks,
    actor_mlp,
    critic_mlp,
    encoders,
    first_moments,
)
from oneiro.agents.roles import Role, columns, elements
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Setup
from oneiro.core.spec import PRESENT, Spec
from oneiro.core.step import Step
from oneiro.nn.dense import MLP
from oneiro.numerics.distributions import TeamDistribution
from oneiro.numerics.moments import RunningMoments

Layout = Literal["plain", "padded", "concatenated"]
Table = tuple[tuple[int, ...], ...]

# The places of two constants, which `Heads` puts after the features.
_ZERO, _ONE = -2, -1


class Heads(eqx.Module):
    """One network for each agent, or one for all, between the team's features and the team's outputs."""

    mlp: MLP
    """Unless it is shared, its weights have an agent axis first."""
    shared: bool = eqx.field(static=True)
    reads: Table = eqx.field(static=True)
    """For each agent, the feature that each of its inputs is."""
    writes: tuple[int, ...] = eqx.field(static=True)
    """For each of the team's outputs, its place among those of all agents side by side."""

    @classmethod
    def create(
        cls, new_mlp: Callable[[Array], MLP], reads: Table, outputs: Sequence[Sequence[int]], shared: bool, key: Array
    ) -> Self:
        """An agent with fewer `outputs` than the others leaves its network's last ones unused."""
        mlp = new_mlp(key) if shared else jax.vmap(new_mlp)(jax.random.split(key, len(reads)))
        width = mlp.output.bias.shape[-1]
        places = {column: agent * width + slot for agent, own in enumerate(outputs) for slot, column in enumerate(own)}
        return cls(mlp, shared, reads, tuple(places[column] for column in range(len(places))))

    def __call__(self, features: Float[Array, "batch features"]) -> Float[Array, "batch outputs"]:
        inputs = self.inputs(features)
        outputs = self.mlp(inputs) if self.shared else jax.vmap(MLP.__call__)(self.mlp, inputs)
        return outputs.swapaxes(0, 1).reshape(len(features), -1)[:, np.array(self.writes)]

    def inputs(self, features: Float[Array, "batch features"]) -> Float[Array, "agents batch inputs"]:
        constants = jnp.broadcast_to(jnp.array([0, 1], features.dtype), (len(features), 2))
        return jnp.concatenate([features, constants], 1)[:, np.array(self.reads)].swapaxes(0, 1)


class Team(AbstractActorCritic):
    """Its agents share a reward. Each acts on its own observations, whatever the critic reads."""

    roles: tuple[Role, ...] = eqx.field(static=True)
    spec: Spec = eqx.field(static=True)

    @classmethod
    def create(
        cls,
        setup: Setup,
        roles: tuple[Role, ...],
        design: Design,
        *,
        layout: Layout,
        shared: bool,
        central: bool,
        key: Array,
    ) -> Self:
        spec, (encoder_key, actor_key, critic_key) = setup.spec, jax.random.split(key, 3)
        encoder, privileged = encoders(setup, design, encoder_key, _like_images(roles, spec) if shared else None)
        seen = columns(encoder.fields, encoder.widths, [role.observations for role in roles], spec.frames)
        driven = columns(spec.action, [field.width for field in spec.action], [role.actuators for role in roles])
        if shared and layout == "plain":
            _require_equal_inputs(seen)
        reads, fields = _laid_out(seen, layout), encoder.fields
        inputs, outputs = len(reads[0]), max(map(len, driven))

        heads = Heads.create(
            lambda key: actor_mlp(design, fields, inputs, outputs, key), reads, driven, shared, actor_key
        )
        critic: Head
        if central:
            critic = critic_mlp(design, spec.obs, encoder.width + (privileged.width if privileged else 0), critic_key)
        else:
            one_each = [[agent] for agent in range(len(roles))]
            critic = Heads.create(
                lambda key: critic_mlp(design, fields, inputs, key), reads, one_each, shared, critic_key
            )
        actor = Actor.create(heads, spec.action, design["initial_std"])
        networks = Networks(encoder, actor, critic, privileged if central else None)
        return cls(networks, first_moments(design, spec), RunningMoments.empty(), roles, spec)

    def actions(self, features: Array, mask: Array | None) -> TeamDistribution:
        variables = range(len(elements(self.spec.action)))
        owners = np.array([[variable in role.actuators for role in self.roles] for variable in variables])
        return TeamDistribution(self.networks.actor(features, mask), owners)

    def values(self, features: Array, obs: dict[str, Array]) -> Float[Array, "batch agents"]:
        values, present = self.networks.critic(features), self._present(obs, len(features))
        # The team's reward goes on after an agent has left, and those that remain judge what is to come.
        remaining = (present * values).sum(1, keepdims=True) / jnp.maximum(present.sum(1, keepdims=True), 1)
        return jnp.where(present | ~present.any(1, keepdims=True), values, remaining)

    def idle(self, rows: Step) -> Bool[Array, "batch agents"]:
        return rows.last[:, None] | ~self._present(rows.obs, len(rows.last))

    def _present(self, obs: dict[str, Array], batch: int) -> Bool[Array, "batch agents"]:
        frame = self.spec.newest_frame(obs)
        return jnp.stack([frame.get(f"{PRESENT}/{role.name}", jnp.ones(batch)) > 0 for role in self.roles], 1)


def _laid_out(seen: list[list[int]], layout: Layout) -> Table:
    """Return every agent's inputs, filled up with zeros to one length. A zero input is as good as none."""
    sizes = [len(own) for own in seen]
    if layout == "concatenated":
        starts = itertools.accumulate(sizes, initial=0)
        seen = [[_ZERO] * start + own for start, own in zip(starts, seen, strict=False)]
    identity = np.where(np.eye(len(seen), len(seen) if layout == "padded" else 0), _ONE, _ZERO).tolist()
    length = max(map(len, seen))
    return tuple((*own, *[_ZERO] * (length - len(own)), *name) for own, name in zip(seen, identity, strict=True))


def _like_images(roles: Sequence[Role], spec: Spec) -> dict[str, str]:
    """Return the pictures that can use another's network: that of the same place and shape in an earlier agent."""
    fields, owners = elements(spec.public.obs, spec.frames), dict[str, str]()
    first: dict[tuple[int, tuple[int, ...]], str] = {}
    for role in roles:
        for place, field in enumerate(fields[index] for index in role.observations if fields[index].kind == "image"):
            if field.key not in owners:
                owners[field.key] = first.setdefault((place, field.shape), field.key)
    return {key: owner for key, owner in owners.items() if key != owner}


def _require_equal_inputs(seen: list[list[int]]) -> None:
    if len(set(sizes := [len(own) for own in seen])) > 1:
        raise OneiroError(
            f"one policy cannot read observations as they are when the agents have {sizes} inputs",
            "set algo.layout to padded or concatenated, or algo.policies to separate",
        )

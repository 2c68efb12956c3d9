"""Encode and decode the observations that are not images."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneiro.core.spec import Field
from oneiro.models.rssm.dynamics import Latent
from oneiro.nn.encoder import one_hot
from oneiro.nn.normed import Head, Stack
from oneiro.numerics.distributions import categorical, split_by_field
from oneiro.numerics.symlog import symexp, symlog

_LAYERS = 3


def as_vector(
    fields: tuple[Field, ...], values: dict[str, Array], squash: Callable[[Array], Array] = lambda x: x
) -> Float[Array, "batch width"]:
    """Join fields side by side: discrete ones one-hot, continuous ones through `squash`."""
    flat = [(field, values[field.key].reshape(-1, field.size)) for field in fields]
    parts = [one_hot(x, field.classes) if field.kind == "discrete" else squash(x) for field, x in flat]
    return jnp.concatenate(parts, -1, dtype=jnp.float32)


class VectorEncoder(eqx.Module):
    layers: Stack
    fields: tuple[Field, ...] = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(self, fields: tuple[Field, ...], units: int, *, key: Array) -> None:
        self.layers = Stack(sum(field.width for field in fields), [units] * _LAYERS, key=key)
        self.fields, self.width = fields, units

    def __call__(self, obs: dict[str, Array], precision: str) -> Float[Array, "batch width"]:
        return self.layers(as_vector(self.fields, obs, symlog).astype(precision))


class VectorDecoder(eqx.Module):
    """Predicts continuous fields in symlog space, and discrete ones as logits."""

    head: Head
    fields: tuple[Field, ...] = eqx.field(static=True)

    def __init__(self, fields: tuple[Field, ...], features: int, units: int, *, key: Array) -> None:
        self.head = Head(features, [units] * _LAYERS, sum(field.width for field in fields), key=key)
        self.fields = fields

    def __call__(self, state: Latent, precision: str) -> dict[str, Array]:
        decoded = {}
        for field, output in self._outputs(state, precision):
            discrete = field.kind == "discrete"
            value = categorical(output, field.classes, None).logits.argmax(-1) if discrete else symexp(output)
            decoded[field.key] = value.reshape(-1, *field.shape)
        return decoded

    def losses(self, state: Latent, obs: dict[str, Array], precision: str) -> dict[str, Float[Array, " batch"]]:
        loss = jnp.zeros(len(state.recurrent))
        for field, output in self._outputs(state, precision):
            target = obs[field.key].reshape(-1, field.size)
            if field.kind == "discrete":
                loss -= categorical(output, field.classes, None).log_prob(target)
            else:
                loss += ((output - symlog(target)) ** 2).sum(-1)
        return {"vector": loss}

    def _outputs(self, state: Latent, precision: str) -> list[tuple[Field, Array]]:
        outputs = self.head(jnp.concatenate(state, -1).astype(precision))
        return list(zip(self.fields, split_by_field(outputs, self.fields), strict=True))

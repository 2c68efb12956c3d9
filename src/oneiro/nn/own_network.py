"""A user's own Equinox module in the place of `Encoder`."""

from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import BeforeValidator

from oneiro.core.errors import OneiroError, describe
from oneiro.core.interfaces import PyTree
from oneiro.core.registry import NETWORKS
from oneiro.core.spec import DTYPES, Field
from oneiro.nn.encoder import Encoder
from oneiro.nn.frozen_encoder import EncoderSource


def _named(value: Any) -> Any:
    if callable(value):
        raise ValueError('should be a name: call oneiro.register_network("mine", MyNetwork), then give "mine"')
    return value


NetworkName = Annotated[str, BeforeValidator(_named)]


class OwnNetwork(eqx.Module):
    """It holds the module's weights apart from its other leaves, such as activations, which cannot be traced."""

    weights: PyTree
    rest: tuple[Any, tuple[Any, ...]] = eqx.field(static=True)
    fields: tuple[Field, ...] = eqx.field(static=True)
    precision: str = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(self, name: str, fields: tuple[Field, ...], precision: str, *, key: Array) -> None:
        kind, by_key = NETWORKS[name], {field.key: field for field in fields}
        example = {field.key: _prepared(field, jnp.zeros(field.shape, DTYPES[field.kind])) for field in fields}
        try:
            module = kind(by_key, key=key)
            features = eqx.filter_eval_shape(lambda module: module(example), module)
        except Exception as error:
            raise OneiroError(
                f"the network {name} failed with {describe(error)}",
                f"it is built as {kind.__name__}(fields, key=key) and called with one observation, without a batch "
                f"axis, as a dict of [{'; '.join(map(str, fields))}]",
            ) from error
        if len(getattr(features, "shape", ())) != 1:
            raise OneiroError(f"the network {name} returns {features}", "return one vector of features")
        self.weights, rest = eqx.partition(module, eqx.is_inexact_array)
        leaves, structure = jax.tree.flatten(rest)
        if any(map(eqx.is_array, leaves)):
            raise OneiroError(
                f"the network {name} holds an array that is no weight, since it has no floating-point type",
                "make it in `__call__`, or keep it as a tuple",
            )
        self.rest, self.width = (structure, tuple(leaves)), features.shape[0]
        self.fields, self.precision = fields, precision

    def __call__(self, obs: dict[str, Array]) -> Float[Array, "batch features"]:
        module = eqx.combine(self.weights, jax.tree.unflatten(*self.rest))
        inputs = {field.key: _prepared(field, obs[field.key]) for field in self.fields}
        return jax.vmap(lambda one: module(one))(inputs).astype(self.precision)

    def feature_maps(self, obs: dict[str, Array]) -> list[Array]:
        return []


def _prepared(field: Field, value: Array) -> Array:
    return value / 255 if field.kind == "image" else value


def make_encoder(
    network: str | None,
    fields: tuple[Field, ...],
    precision: str,
    frozen: EncoderSource | None = None,
    frames: int = 1,
    *,
    key: Array,
) -> Encoder | OwnNetwork:
    """Return the registered network of that name, or else oneiro's own encoder."""
    if network:
        return OwnNetwork(network, fields, precision, key=key)
    return Encoder(fields, precision, frozen=frozen, frames=frames, key=key)

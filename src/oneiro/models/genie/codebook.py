"""Codes of unit length, with a record of their use that brings unused ones back."""

from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, Int

from oneiro.core.interfaces import Metrics
from oneiro.nn.quantiser import Quantised, Quantiser
from oneiro.nn.weights import Weights

PATIENCE = 50
"""Updates for which a code must go unused before it may be revived. Shares of use are averaged over as many."""
_COMMITMENT, _MOST_REVIVED, _RARE = 0.25, 4, 0.01
_LEAST_NEED = 1e-7
"""An input this near to a code gets no other. Such twins would share its use, and so hide a collapse."""


class Usage(NamedTuple):
    """What the windows of a batch made of a codebook."""

    counts: Float[Array, "batch codes"]
    neediest: Float[Array, "batch width"]
    """The input of each window that lies furthest from its code."""
    need: Float[Array, " batch"]


class Codebook(eqx.Module):
    quantiser: Quantiser
    idle: Float[Array, " codes"]
    """Updates since each code was last used. Like `shares`, it gets no gradient."""
    shares: Float[Array, " codes"]

    def __init__(self, codes: int, width: int, weights: Weights) -> None:
        self.quantiser = _holding(Quantiser(codes, width, key=weights.key), _unit(weights.normal((codes, width))))
        self.idle, self.shares = jnp.full(codes, PATIENCE, jnp.float32), jnp.full(codes, 1 / codes, jnp.float32)

    def nearest(self, x: Float[Array, "*batch width"]) -> Int[Array, "*batch"]:
        return self._spherical.nearest(_unit(x))

    def vectors(self, tokens: Int[Array, "*batch"]) -> Float[Array, "*batch width"]:
        return self._spherical.vectors(tokens)

    def __call__(
        self, x: Float[Array, "batch time *places width"], real: Bool[Array, "batch time"]
    ) -> tuple[Array, Float[Array, "batch time"], Usage]:
        """Return the nearest codes, through which gradients pass; each row's loss; and the use that real rows make."""
        x = _unit(x)
        quantised: Quantised = self._spherical(x)
        loss = quantised.codebook_loss + _COMMITMENT * quantised.commitment_loss
        counted = jnp.repeat(real, loss[0, 0].size, 1) * 1.0
        need = counted * quantised.codebook_loss.reshape(len(x), -1)
        lanes = jnp.arange(len(x))
        counts = jnp.zeros((len(x), len(self.idle))).at[lanes[:, None], quantised.tokens.reshape(len(x), -1)]
        usage = Usage(counts.add(counted), x.reshape(*need.shape, -1)[lanes, need.argmax(1)], need.max(1))
        return quantised.vectors, loss.reshape(*real.shape, -1).mean(-1), lax.stop_gradient(usage)

    def revived(self, usage: Usage) -> Self:
        """Note the use of an update, and move the codes that have been idle for too long to the neediest inputs."""
        counts = usage.counts.sum(0)
        idle = jnp.where(counts > 0, 0, self.idle + 1)
        shares = self.shares + (counts / jnp.maximum(counts.sum(), 1) - self.shares) / PATIENCE
        most = min(_MOST_REVIVED, len(idle), len(usage.need))
        (waited, codes), (need, windows) = lax.top_k(idle, most), lax.top_k(usage.need, most)
        moves, old = (waited > PATIENCE) & (need > _LEAST_NEED), self.quantiser.codebook
        codebook = old.at[codes].set(jnp.where(moves[:, None], usage.neediest[windows], old[codes]))
        changed = (codebook, idle.at[codes].set(jnp.where(moves, 0, waited)), shares)
        return eqx.tree_at(lambda book: (book.quantiser.codebook, book.idle, book.shares), self, changed)

    def health(self) -> Metrics:
        """Return the part of the codes that get under a hundredth of an even share, and how many are in effect used."""
        return {"dead": (self.shares < _RARE / len(self.shares)).mean(), "perplexity": jnp.exp(entr(self.shares).sum())}

    @property
    def _spherical(self) -> Quantiser:
        return _holding(self.quantiser, _unit(self.quantiser.codebook))


def _holding(quantiser: Quantiser, codebook: Array) -> Quantiser:
    return eqx.tree_at(lambda old: old.codebook, quantiser, codebook)


def _unit(x: Array) -> Array:
    x = x.astype(jnp.float32)
    return x * lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12)

"""I-JEPA's predictor: from the features of a context to those of each target block."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneiro.models.i_jepa.masks import Masks
from oneiro.nn.dense import Initialiser, Linear
from oneiro.nn.patches import check_width, positions
from oneiro.nn.transformer import Transformer
from oneiro.nn.vision_transformer import VisionSizes


class Predictor(eqx.Module):
    embedding: Linear
    placeholder: Float[Array, " width"]
    """The mask token, which stands in for every patch that is to be predicted."""
    transformer: Transformer
    output: Linear
    grid: tuple[int, int] = eqx.field(static=True)

    def __init__(self, encoder: VisionSizes, width: int, layers: int, *, initialiser: Initialiser, key: Array) -> None:
        """`initialiser` must not depend on the key, which every layer shares."""
        check_width(width, encoder.heads, "algo.predictor_width")
        self.embedding = Linear(encoder.width, width, gain=1, initialiser=initialiser, key=key)
        self.placeholder = initialiser(1)(key, (width,))
        self.transformer = Transformer(width, encoder.heads, layers, initialiser=initialiser, key=key)
        self.output = Linear(width, encoder.width, gain=1, initialiser=initialiser, key=key)
        self.grid = encoder.grid

    def __call__(
        self, context: Float[Array, "batch slots features"], masks: Masks
    ) -> Float[Array, "batch blocks slots features"]:
        """Each block is a sequence of its own, after a copy of the context, so blocks do not see one another."""
        codes = positions(*self.grid, len(self.placeholder))
        known = self.embedding(context) + codes[masks.context.places].astype(context.dtype)
        asked = (self.placeholder + codes[masks.targets.places]).astype(context.dtype)
        x, visible = _joined(known, asked), _joined(masks.context.filled, masks.targets.filled)[:, None]
        *earlier, last = self.transformer.blocks
        for block in earlier:
            x = block(x, visible)
        # Nothing reads the context after the last attention, so it is spared the last feed-forward layer.
        x = (x + last.attention(last.attention_norm(x), visible))[:, known.shape[1] :]
        x += last.forward(last.forward_norm(x))
        return self.output(self.transformer.norm(x)).reshape(*asked.shape[:3], -1)


def _joined(context: Array, targets: Array) -> Array:
    """Put a picture's context before each of its blocks, and make every block a row of the batch."""
    both = jnp.concatenate([context[:, None].repeat(targets.shape[1], 1), targets], 2)
    return both.reshape(-1, *both.shape[2:])

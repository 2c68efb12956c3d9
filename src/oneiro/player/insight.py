"""Looks inside an agent and a model: saliency, feature maps, and states on a plane."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image

from oneiro.core.interfaces import Policy, PyTree
from oneiro.core.spec import Field
from oneiro.core.step import Step
from oneiro.player.history import Thought
from oneiro.player.wire import in_colour

_PATCHES, _MOST_MAPS, _MOST_COORDINATES = 8, 32, 1024
_HEAT = np.array([255, 170, 40], np.float32)
_COLD = np.array([18, 20, 34], np.float32)


def saliency(policy: Policy, thought: Thought, step: Step, fields: Sequence[Field], how: str) -> dict[str, np.ndarray]:
    """Return how much the agent's choice depends on each pixel, or on each number, of these observations."""
    obs = {field.key: step.obs[field.key].astype(np.float32) for field in fields if field.kind != "discrete"}
    if how == "gradient":
        slopes = _slopes(obs, policy, thought.before, step, thought.noise)
        return {key: np.abs(slope[0]) for key, slope in slopes.items()}
    weights = {}
    for field in (field for field in fields if field.key in obs):
        groups, original = _groups(field), obs[field.key]
        # A patch takes the picture's mean colour, and a number becomes 0. Group -1 covers nothing.
        cover = original.mean((1, 2), keepdims=True) if field.kind == "image" else 0
        hidden = groups == np.arange(-1, min(groups.max() + 1, _PATCHES**2)).reshape(-1, *[1] * groups.ndim)
        covered = {field.key: np.where(hidden, cover, original)[:, None]}
        choices = np.asarray(_choices(covered, policy, thought.before, step, thought.noise))
        shift = np.linalg.norm(choices[1:] - choices[0], axis=1)
        weights[field.key] = np.pad(shift, (0, groups.max() + 1 - len(shift)))[groups]
    return weights


def heat_map(frame: np.ndarray, weights: np.ndarray) -> np.ndarray:
    heat = weights.sum(2, keepdims=True)
    heat = np.sqrt(heat / max(heat.max(), 1e-30))
    return ((1 - heat) * 0.5 * in_colour(frame) + heat * _HEAT).astype(np.uint8)


def has_feature_maps(owner: PyTree) -> bool:
    return bool(_encoders(owner))


def feature_sheets(owner: PyTree, obs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Return one picture for each convolution, with its first channels as tiles, each at its own scale."""
    sheets = []
    for maps in map(np.asarray, _feature_maps(_encoders(owner), obs)):
        maps = maps[0, :, :, :_MOST_MAPS].astype(np.float32)
        level = ((maps - maps.min((0, 1))) / np.maximum(np.ptp(maps, (0, 1)), 1e-6))[..., None]
        tiles = np.moveaxis(_COLD + level * (_HEAT - _COLD), 2, 0).astype(np.uint8)
        columns, (height, width) = min(8, len(tiles)), maps.shape[:2]
        sheet = Image.new(
            "RGB", (columns * (width + 1) - 1, math.ceil(len(tiles) / columns) * (height + 1) - 1), "#555a70"
        )
        for index, tile in enumerate(tiles):
            sheet.paste(Image.fromarray(tile), (index % columns * (width + 1), index // columns * (height + 1)))
        sheets.append(np.asarray(sheet))
    return sheets


class Plane:
    """Projects states on their two main directions, turned to lie as those of the call before did."""

    def __init__(self) -> None:
        self._axes: np.ndarray | None = None

    def __call__(self, states: Sequence[PyTree]) -> Float[np.ndarray, "states 2"]:
        rows = np.array([np.concatenate([np.ravel(x) for x in jax.tree.leaves(state)]) for state in states], np.float32)
        rows = np.nan_to_num(rows[:, :: math.ceil(rows.shape[1] / _MOST_COORDINATES)])
        rows -= rows.mean(0)
        axes = np.random.default_rng(0).normal(size=(rows.shape[1], 2)) if self._axes is None else self._axes
        found = axes
        for _ in range(8):
            found = np.linalg.qr(rows.T @ (rows @ found) + 1e-6 * found)[0]
        left, _, right = np.linalg.svd(found.T @ axes, full_matrices=False)
        self._axes = found @ left @ right
        return rows @ self._axes


def _choice(obs: dict[str, Array], policy: Policy, carry: PyTree, step: Step, noise: PyTree) -> Array:
    """Return the probabilities of discrete actions and the means of continuous ones, as one vector."""
    details = policy(carry, step._replace(obs=step.obs | obs), noise)[2]
    parts = [x for name, x in details.items() if name.startswith(("probabilities/", "mean/"))]
    if "q_values" in details:  # A greedy choice has no slope, but the values that it follows have.
        parts.append(details["q_values"] - details["q_values"].mean())
    return jnp.concatenate([x.ravel() for x in parts])


@jax.jit
def _slopes(obs: dict[str, Array], *inputs: Any) -> dict[str, Array]:
    # The log of the vector's length rises with the likeliest action's probability, and with the size of a mean.
    return jax.grad(lambda obs: jnp.log(jnp.square(_choice(obs, *inputs)).sum() + 1e-12))(obs)


_choices = jax.jit(jax.vmap(_choice, (0, None, None, None, None)))


def _groups(field: Field) -> np.ndarray:
    """Number the parts of an observation that are hidden together."""
    if field.kind != "image":
        return np.arange(field.size).reshape(field.shape)
    row, column = (np.arange(side) * _PATCHES // side for side in field.shape[:2])
    return (row[:, None] * _PATCHES + column)[..., None]


def _encoders(owner: PyTree) -> list[Any]:
    def shows(part: Any) -> bool:
        return hasattr(part, "feature_maps")

    return [
        part for part in jax.tree.leaves(owner, shows) if shows(part) and any(f.kind == "image" for f in part.fields)
    ]


@jax.jit
def _feature_maps(encoders: list[Any], obs: dict[str, Array]) -> list[Array]:
    return [maps for encoder in encoders for maps in encoder.feature_maps(obs)]

"""Spaces for recordings that state none, and how recordings fit the spaces of an environment or a run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium import spaces

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.core.spaces import FlatSpace, Leaf
from oneiro.core.spec import Field, select_keys
from oneiro.core.step import Action
from oneiro.data.cache import Converters
from oneiro.data.columns import is_image, pieces
from oneiro.data.reading import About
from oneiro.envs.codec import Codec, first_class
from oneiro.envs.images import ImageReader, image_layout
from oneiro.envs.mirror import Mirror
from oneiro.envs.settings import EnvSettings

NO_ACTION: spaces.Discrete = spaces.Discrete(1)
"""Stands in where nothing was done but wait for the next frame."""
_LONGEST_VECTOR, _MOST_CLASSES, _DEFAULT_SIDE = 4096, 1024, 64


def observation_space(about: About, sample: Episode, keys: tuple[str, ...] | None, env: EnvSettings) -> spaces.Space:
    """Return the dataset's own space, or one made from an episode, less the keys that are not wanted or not usable."""
    leaves: dict[str, Leaf] = {
        key: spaces.Box(0, 255, x.shape[1:], np.uint8)
        if x.dtype == np.uint8
        else spaces.Box(-np.inf, np.inf, x.shape[1:])
        for key, x in sample.observations.items()
    }
    stated = FlatSpace(about.observation_space, "obs").leaves if about.observation_space is not None else {}
    chosen = {key: stated.get(key, leaves[key]) for key in select_keys(list(leaves), keys, "data.keys")}
    if unusable := [key for key, leaf in chosen.items() if not keys and not _is_usable(key, leaf, env)]:
        if len(unusable) == len(chosen):
            raise OneiroError(
                f"{', '.join(unusable)} is neither a picture nor a short vector",
                "to read it as plain numbers, name it in data.keys and set env.images=none",
            )
        warn(f"{', '.join(unusable)} is neither a picture nor a short vector, and is left out; see data.keys")
    chosen = {key: leaf for key, leaf in chosen.items() if key not in unusable}
    return (
        about.observation_space if about.observation_space is not None and chosen == stated else _joined(chosen, "obs")
    )


def default_size(space: spaces.Space, env: EnvSettings) -> tuple[int, int] | None:
    """Return the size that large pictures shrink to: the largest one's shape, with a longer side of 64."""
    pictures = [field.shape[:2] for field in Codec(space, NO_ACTION, env).frame_fields if field.kind == "image"]
    height, width = max(pictures, key=math.prod, default=(0, 0))
    if max(height, width) <= _DEFAULT_SIDE:
        return None
    rows, columns = (8 * max(1, round(side / max(height, width) * _DEFAULT_SIDE / 8)) for side in (height, width))
    return rows, columns


def action_space(actions: Mapping[str, np.ndarray]) -> spaces.Space:
    """Return the smallest space that holds these rows. Whole numbers and one-hot rows are discrete."""
    leaves: dict[str, Leaf] = {}
    for key, x in actions.items():
        low, high = x.min(0), x.max(0)
        start = np.minimum(low, 0)
        if _is_one_hot(x):
            leaves[key] = spaces.Discrete(x.shape[1])
        elif x.dtype.kind == "f" or (high.astype(int) - start).max() >= _MOST_CLASSES:
            leaves[key] = spaces.Box(np.array(low, np.float32), np.array(high, np.float32), x.shape[1:])
        elif x.ndim == 1:
            leaves[key] = spaces.Discrete(int(high - start) + 1, start=int(start))
        else:
            leaves[key] = spaces.MultiDiscrete(high - start + 1, start=start)
    return _joined(leaves, "action") if leaves else NO_ACTION


def converters(codec: Codec, env: EnvSettings, sample: Episode, keys: tuple[str, ...] | None) -> Converters:
    """Return how each of the codec's observations is made from a recorded one."""
    sources = _paired(list(codec.readers), select_keys(list(sample.observations), keys, "data.keys"), "observation")
    for field in codec.frame_fields:
        column = sample.observations[sources[field.key]]
        if field.kind != "image" or not is_image(column):
            _shaped(field.key, np.zeros((0, *column.shape[1:])), codec.observations.leaves[field.key])
    return {field.key: (sources[field.key], partial(_frames, codec, env, field)) for field in codec.frame_fields}


def action_converter(codec: Codec, actions: Mapping[str, np.ndarray]) -> Callable[[dict[str, np.ndarray]], Action]:
    """Check that recorded actions fit the codec's space, and return what turns them into a policy's."""
    leaves, mirror = codec.actions.leaves, Mirror(codec, codec.frame_fields)
    sources = _paired(list(leaves), list(actions), "action") if actions else {}
    one_hot = {
        key: isinstance(leaf := leaves[key], spaces.Discrete) and actions[source].shape[1:] == (leaf.n,) != (1,)
        for key, source in sources.items()
    }

    def raw(key: str, x: np.ndarray) -> np.ndarray:
        return x.argmax(1) + first_class(leaves[key]) if one_hot[key] else _shaped(sources[key], x, leaves[key])

    for key, source in sources.items():
        for piece in pieces(actions[source]):
            _require_classes(source, raw(key, piece), leaves[key])
        if isinstance(leaf := leaves[key], spaces.Box):
            low, high = raw(key, np.array([actions[source].min(0), actions[source].max(0)]))
            # A policy's unclipped samples may overshoot somewhat. Other units do by far.
            if (np.maximum(leaf.low - low, high - leaf.high) > 2 * (leaf.high.astype(float) - leaf.low)).any():
                warn(f"{source} is recorded from {low.min():g} to {high.max():g}, far outside {leaf}; check its units")
    return lambda flat: mirror.action({key: raw(key, flat[source]) for key, source in sources.items()})


def _frames(codec: Codec, env: EnvSettings, field: Field, piece: np.ndarray) -> np.ndarray:
    leaf = codec.observations.leaves[field.key]
    if (
        field.kind == "image"
        and (piece.dtype.kind == "f") != (np.dtype(leaf.dtype).kind == "f")
        and not is_image(piece)
    ):
        raise OneiroError(f"{field.key} is recorded as {piece.dtype}, and is needed as {leaf}", "store it as uint8")
    if field.kind != "image" or (piece.shape[1:], piece.dtype) == (leaf.shape, leaf.dtype) or not is_image(piece):
        piece = _shaped(field.key, piece, leaf)
        _require_classes(field.key, piece, leaf)
        return codec.readers[field.key](piece, np)
    piece = piece.reshape(*piece.shape[:3], -1)[..., :3]
    fitted = replace(env, resize=(field.shape[0], field.shape[1]), grey=field.shape[2] == 1)
    frames = ImageReader(field.key, spaces.Box(0, 255, piece.shape[1:], np.uint8), "channels_last", fitted)(piece, np)
    return np.broadcast_to(frames, (len(piece), *field.shape))


def _paired(wanted: list[str], found: list[str], noun: str) -> dict[str, str]:
    """Match keys by name. Where there is one of each, names do not matter."""
    if len(wanted) == len(found) == 1:
        return {wanted[0]: found[0]}
    if missing := [key for key in wanted if key not in found]:
        fix = "choose the one that stands for it with data.keys" if len(wanted) == 1 and noun == "observation" else ""
        raise OneiroError(f"the recordings have no {noun} {missing[0]}, only {', '.join(found)}", fix)
    return {key: key for key in wanted}


def _shaped(key: str, rows: np.ndarray, leaf: Leaf) -> np.ndarray:
    if [side for side in rows.shape[1:] if side != 1] != [side for side in leaf.shape or () if side != 1]:
        raise OneiroError(f"{key} is recorded with the shape {rows.shape[1:]}, and is needed as {leaf}")
    return rows.reshape(len(rows), *(leaf.shape or ()))


def _require_classes(key: str, rows: np.ndarray, leaf: Leaf) -> None:
    if isinstance(leaf, spaces.Box):
        return
    counts = 2 if isinstance(leaf, spaces.MultiBinary) else leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    classes = rows - first_class(leaf)
    if (outside := (classes < 0) | (classes >= counts) | (classes != classes.astype(int))).any():
        raise OneiroError(f"{key} is recorded with the value {rows[outside][0]}, which is not in {leaf}")


def _is_usable(key: str, leaf: Leaf, env: EnvSettings) -> bool:
    try:
        is_picture = isinstance(leaf, spaces.Box) and image_layout(key, leaf, env.images) != "none"
    except OneiroError:
        return False
    return is_picture or math.prod(leaf.shape or ()) <= _LONGEST_VECTOR


def _is_one_hot(rows: np.ndarray) -> bool:
    has_form = rows.dtype.kind == "f" and rows.ndim == 2 and rows.shape[1] > 1
    return has_form and all((x.max(1) == 1).all() and (np.count_nonzero(x, 1) == 1).all() for x in pieces(rows))


def _joined(leaves: dict[str, Leaf], name: str) -> spaces.Space:
    return leaves[name] if list(leaves) == [name] else spaces.Dict(dict(leaves))

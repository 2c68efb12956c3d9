"""The real beginnings of episodes that a world model dreams on from."""

from typing import NamedTuple

import jax
import numpy as np

from oneiro.core.spec import ModelSpec, Spec
from oneiro.core.step import Array, Step
from oneiro.data.recordings import Recordings
from oneiro.data.replay import Ring
from oneiro.numerics.trees import leaves_by_name

COUNT = 256

_read = jax.jit(Ring.read, static_argnums=3)


class Starts(NamedTuple):
    rows: Step
    """Shaped (starts, context), without extras."""
    longest: Array
    """The most steps that an episode was seen to last. Models predict no time limit, so this stands in for it."""


def starts_of(ring: Ring, context: int) -> Starts | None:
    """Return the latest starts in a replay. Where it holds none, its oldest rows serve."""
    oldest, written = int(ring.oldest), int(ring.written)
    if written - oldest < context:
        return None
    elapsed = np.asarray(ring.tables["rows"].extras["elapsed"]).reshape(-1, ring.lanes)[
        np.arange(oldest, written) % ring.depth
    ]
    time, lane = np.nonzero(elapsed[context - 1 :] == context - 1)
    if not len(time):
        time, lane = np.zeros(ring.lanes, int), np.arange(ring.lanes)
    count = min(len(time), COUNT)
    lane, start = (np.resize(x[-count:], COUNT) for x in (lane, oldest + time))  # One shape, so one compilation.
    rows = ring.read(lane, start, context) if ring.xp is np else _read(ring, lane, start, context)
    rows = jax.tree.map(lambda x: np.array(x)[:count], rows._replace(extras={}))
    rows.first[:, 0] = True
    return Starts(rows, np.int32(max(1, elapsed.max())))


def recorded_starts(recordings: Recordings, context: int) -> Starts:
    """Return the starts of episodes from all over a dataset. Of a single episode, any row may serve."""
    seen, random = recordings.seen, np.random.default_rng(0)
    episode = random.permutation(np.flatnonzero(seen >= min(context, seen.max())))[:COUNT]
    offset = np.zeros(len(episode), int)
    if len(episode) == 1:  # A stream has one beginning, which is no more a start than any other frame.
        offset = random.permutation(max(1, seen[episode[0]] - context + 1))[:COUNT]
    rows = recordings.read(np.resize(episode, len(offset)), offset, context)._replace(extras={})
    return Starts(rows, np.int32(max(1, recordings.episodes["rows"].max() - 1)))


def prompted_starts(recordings: Recordings, spec: ModelSpec, longest: Array) -> Starts:
    """Return the final frames of each episode. Where the model needs actions that they lack, that is one frame."""
    seen = recordings.seen[:COUNT]
    context = min(spec.context, seen.min()) if recordings.recorded.actions or spec.actions != "real" else 1
    return Starts(recordings.read(np.arange(len(seen)), seen - context, context)._replace(extras={}), longest)


def stored_starts(arrays: dict[str, np.ndarray], spec: Spec) -> Starts:
    """Return what `name_leaves` made of starts."""
    obs, action = (dict.fromkeys((field.key for field in fields), 0) for fields in (spec.obs, spec.action))
    skeleton = Starts(Step(obs, action, 0, 0, 0, 0, {}), 0)
    return jax.tree.unflatten(jax.tree.structure(skeleton), [arrays[name] for name in leaves_by_name(skeleton)])

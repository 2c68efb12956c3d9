"""What a model's latent actions stand for, learned from a few recordings that have the real actions."""

from typing import Any, NamedTuple

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import WorldModel
from oneiro.data.recordings import Recordings
from oneiro.envs.given import checked_seed
from oneiro.models.rollouts import with_own_actions
from oneiro.numerics.trees import swap_axes

_STEPS_A_WINDOW, _AT_ONCE, _MOST_WINDOWS = 15, 32, 512
_FEW_STEPS = 200
"""The paper found that so many labelled steps were enough."""


class Pairs(NamedTuple):
    """Recorded steps, in order."""

    latent: np.ndarray
    real: np.ndarray
    """An index into `values`."""
    episode: np.ndarray
    values: list[Any]
    """The different real actions, as they were recorded."""


class ActionMap:
    """For each latent action, the real ones that were seen with it. Get one from `Run.action_map`."""

    def __init__(self, pairs: Pairs, latent_actions: int, seed: int | None = None) -> None:
        self.actions: list[Any] = pairs.values
        """The different real actions, as they were recorded."""
        self.counts: np.ndarray = np.zeros((latent_actions, len(self.actions)), int)
        """How often each latent action, a row, came with each of those."""
        np.add.at(self.counts, (pairs.latent, pairs.real), 1)
        self._random = np.random.default_rng(checked_seed(seed))

    def __repr__(self) -> str:
        return f"ActionMap({ {latent: self.real(latent) for latent in range(len(self.counts))} })"

    def real(self, latent: int, *, deterministic: bool = True) -> Any:
        """Return the real action that was commonest with a latent one, or draw one of those seen with it.

        For a latent action that was never seen, all the steps count.
        """
        if not isinstance(latent, int | np.integer) or not 0 <= latent < len(self.counts):
            raise OneiroError(f"there is no latent action {latent!r}", f"give one from 0 to {len(self.counts) - 1}")
        seen = _filled(self.counts)[latent]
        return self.actions[seen.argmax() if deterministic else self._random.choice(len(seen), p=seen / seen.sum())]

    def latent(self, real: Any) -> int:
        """Return the latent action that was commonest with a real one."""
        for index, action in enumerate(self.actions):
            if _is_same(action, real):
                return int(self.counts[:, index].argmax())
        raise OneiroError(f"the action {real!r} is not in the labelled recordings", "record some steps that take it")


def action_map(model: WorldModel, recordings: Recordings, seed: int | None) -> ActionMap:
    if not recordings.recorded.actions or recordings.seen.max() < 2:
        raise OneiroError("these recordings have no actions to learn from", "make some that have with `oneiro record`")
    return ActionMap(_pairs(model, recordings), model.spec.action[0].width, seed)


def mapping_quality(model: WorldModel, recordings: Recordings) -> dict[str, Any] | None:
    """Learn a map from the first few episodes, and return its balanced accuracy on the others.

    That needs discrete actions and two episodes.
    """
    if any(field.kind != "discrete" for field in recordings.spec.action):
        return None
    pairs = _pairs(model, recordings)
    labelled = pairs.episode <= pairs.episode[min(_FEW_STEPS, len(pairs.episode) // 2) - 1]
    if labelled.all():
        return None
    few = Pairs(pairs.latent[labelled], pairs.real[labelled], pairs.episode[labelled], pairs.values)
    choices = _filled(ActionMap(few, model.spec.action[0].width).counts).argmax(1)
    guessed, real = choices[pairs.latent[~labelled]], pairs.real[~labelled]
    recalls = [(guessed[real == value] == value).mean() for value in np.unique(real)]
    return {
        "balanced_accuracy": float(np.mean(recalls)),
        "chance": 1 / len(recalls),
        "labelled_steps": int(labelled.sum()),
        "tested_steps": len(real),
        "real_actions": [pairs.values[choice] for choice in choices],
    }


def _pairs(model: WorldModel, recordings: Recordings) -> Pairs:
    """Cut the first episodes into windows that share their ends, so that every step is in one."""
    steps = recordings.seen - 1
    places = [(e, start) for e in range(len(steps)) for start in range(0, steps[e], _STEPS_A_WINDOW)][:_MOST_WINDOWS]
    episode, offset = np.array(places).T
    parts = []
    for start in range(0, len(episode), _AT_ONCE):
        group = np.arange(start, start + _AT_ONCE) % len(episode)
        rows = swap_axes(recordings.read(episode[group], offset[group], 1 + _STEPS_A_WINDOW))
        parts += [x[1:].T for x in with_own_actions(model, rows).prev_action.values()]
    reached = offset[:, None] + np.arange(1, 1 + _STEPS_A_WINDOW)
    is_real = reached <= steps[episode, None]
    at = (recordings.episodes["start"][episode, None] + reached)[is_real]
    columns = {key: x[at] for key, x in recordings.cache.prev_action.items()}
    joined = np.concatenate([x.reshape(len(at), -1) for x in columns.values()], 1)
    _, examples, real = np.unique(joined, axis=0, return_index=True, return_inverse=True)
    values = [{key: x[index].tolist() for key, x in columns.items()} for index in examples]
    return Pairs(
        np.concatenate(parts)[: len(episode)][is_real],
        real.ravel(),
        episode.repeat(is_real.sum(1)),
        [next(iter(value.values())) if len(value) == 1 else value for value in values],
    )


def _filled(counts: np.ndarray) -> np.ndarray:
    return np.where(counts.any(1, keepdims=True), counts, counts.sum(0))


def _is_same(recorded: Any, given: Any) -> bool:
    if isinstance(recorded, dict):
        return isinstance(given, dict) and all(_is_same(x, given.get(key)) for key, x in recorded.items())
    return np.array_equal(recorded, given)

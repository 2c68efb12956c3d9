"""Join episodes of different lengths into one padded batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data.columns import check_size
from oneiro.data.dataset import arrays_of


@dataclass(frozen=True, eq=False)
class Batch:
    """Episodes along axis 0, padded with zeros to the longest: T steps, and T + 1 observations."""

    observations: dict[str, np.ndarray]
    actions: Any
    rewards: np.ndarray | None
    terminated: np.ndarray
    truncated: np.ndarray
    instructions: list[str | None]
    lengths: np.ndarray
    """Each episode's own steps."""
    mask: np.ndarray
    """True at real actions and rewards."""
    observation_mask: np.ndarray
    """True at real observations; a missing final one is False."""

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Episode:
        """Return one episode without its padding."""
        steps, rows = np.s_[index, : self.lengths[index]], np.s_[index, : self.observation_mask[index].sum()]
        if isinstance(self.actions, dict):
            actions: Any = {key: x[steps] for key, x in self.actions.items()}
        else:
            actions = None if self.actions is None else self.actions[steps]
        return Episode(
            {key: x[rows] for key, x in self.observations.items()},
            actions,
            None if self.rewards is None else self.rewards[steps],
            bool(self.terminated[index]),
            bool(self.truncated[index]),
            self.instructions[index],
        )

    def mean(self, values: Any) -> Any:
        """Average (batch, T, ...) values over the real steps, or (batch, T + 1, ...) over the real observations."""
        masks = [mask for mask in (self.mask, self.observation_mask) if mask.shape == values.shape[:2]]
        if not masks:
            raise OneiroError(
                f"values of shape {tuple(values.shape)} do not belong to this batch",
                f"their first two axes must be {self.mask.shape} or {self.observation_mask.shape}",
            )
        return values[masks[0]].mean()


def join(parts: Iterable[Episode | Batch]) -> Batch:
    """Return one batch of these episodes, and of the episodes in these batches."""
    listed: list[Any] = list(parts) if np.iterable(parts) else [parts]
    if not listed or not all(isinstance(part, Episode | Batch) for part in listed):
        raise OneiroError("join takes a list of episodes and batches", "give at least one, as in join(dataset[:8])")
    episodes: list[Episode] = []
    for part in listed:
        episodes += [part[index] for index in range(len(part))] if isinstance(part, Batch) else [part]
    forms = [", ".join(sorted(f"{key} {x.shape[1:]}" for key, x in arrays_of(episode))) for episode in episodes]
    if odd := next((index for index, form in enumerate(forms) if form != forms[0]), None):
        raise OneiroError(f"episode {odd} has {forms[odd]}, and episode 0 has {forms[0]}", "join only those alike")
    lengths, rows = (np.array([getattr(episode, name) for episode in episodes]) for name in ("steps", "rows"))
    first, longest = episodes[0], lengths.max()
    actions = {key: _padded([e.flat_actions[key] for e in episodes], longest) for key in first.flat_actions}
    return Batch(
        {key: _padded([e.observations[key] for e in episodes], longest + 1) for key in first.observations},
        actions if isinstance(first.actions, dict) else actions.get("action"),
        None if first.rewards is None else _padded([e.rewards for e in episodes], longest),
        np.array([episode.terminated for episode in episodes]),
        np.array([episode.truncated for episode in episodes]),
        [episode.instruction for episode in episodes],
        lengths,
        np.arange(longest) < lengths[:, None],
        np.arange(longest + 1) < rows[:, None],
    )


def _padded(columns: Sequence[Any], length: int) -> np.ndarray:
    shape, dtype = (len(columns), length, *columns[0].shape[1:]), np.result_type(*{x.dtype for x in columns})
    check_size(shape, dtype)
    padded = np.zeros(shape, dtype)
    for row, column in zip(padded, columns, strict=True):
        row[: len(column)] = column[:]
    return padded

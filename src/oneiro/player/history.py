"""The moments that a viewer can go back to."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from oneiro.core.interfaces import PyTree
from oneiro.core.step import Action, Step
from oneiro.player.worlds import Sight

MOST_MOMENTS, MOST_BYTES = 2000, 2**27


@dataclass(frozen=True)
class Thought:
    """What the agent made of a step, whether or not it was driving."""

    before: PyTree
    carry: PyTree
    noise: PyTree
    action: Action
    details: dict[str, np.ndarray]


@dataclass(frozen=True)
class Moment:
    seed: int
    elapsed: int
    human: bool
    """Whether a person chose the action that led here."""
    real: Sight | None
    dream: Sight | None
    real_score: float = 0.0
    dream_score: float = 0.0
    belief: PyTree = None
    """The model's state, having seen the real steps up to here."""
    end: float | None = None
    """The dream's probability of having ended. None where it has predicted nothing, but starts or recalls a step."""
    seeing: bool = False
    """Whether the dream is still the model's view of the real step."""
    thought: Thought | None = None

    @property
    def step(self) -> Step:
        """What the agent acts on: reality, where there is any."""
        sight = self.real or self.dream
        assert sight is not None
        return sight.step


class History:
    """Indices count from the session's start, and stay as they are when old moments go."""

    def __init__(self) -> None:
        self._moments: deque[tuple[Moment, int]] = deque()
        self._bytes = self.first = 0
        self.unsent = 0
        """The first index that has changed since a viewer was told."""

    @property
    def last(self) -> int:
        return self.first + len(self._moments) - 1

    def __getitem__(self, index: int) -> Moment:
        return self._moments[index - self.first][0]

    def between(self, start: int, last: int) -> list[tuple[int, Moment]]:
        return [(index, self[index]) for index in range(max(start, self.first), last + 1)]

    def put(self, index: int, moment: Moment) -> None:
        """Make this the last moment, in place of all from `index` on."""
        while self.last >= index:
            self._bytes -= self._moments.pop()[1]
        self._moments.append((moment, size := _size(moment)))
        self._bytes, self.unsent = self._bytes + size, min(self.unsent, index)
        while len(self._moments) > MOST_MOMENTS or (self._bytes > MOST_BYTES and len(self._moments) > 1):
            self._bytes -= self._moments.popleft()[1]
            self.first += 1


def _size(moment: Moment) -> int:
    sights = [sight for sight in (moment.real, moment.dream) if sight]
    parts: list[Any] = [moment.belief, moment.dream and moment.dream.place, moment.thought and moment.thought.carry]
    arrays = jax.tree.leaves([parts, [sight.step.obs for sight in sights]])
    return sum(x.nbytes for x in arrays) + sum(len(sight.picture.content) for sight in sights if sight.picture)

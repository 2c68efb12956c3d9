"""The interface of a replay: what an algorithm asks for, and what it is given."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from oneiro.core.step import Array, PyTree, Step


@dataclass(frozen=True)
class ReplayPlan:
    """The replay that an algorithm asks for."""

    capacity: int
    """Rows over all lanes."""
    window: int
    """Consecutive rows in each sample."""
    within_episodes: bool = False
    """Whether a window must lie in one episode."""
    keeps_carry: bool = False
    """Whether each row is stored with the policy's carry after it, such as a model's state."""


class Windows(NamedTuple):
    """A batch of windows from a replay."""

    rows: Step
    """Shaped (batch, window). Within episodes, `extras["padding"]` marks rows past the end of a short one."""
    carry: PyTree
    """What is stored with each window's row 0."""
    lane: Array
    start: Array


class Replay(Protocol):
    """The latest rows of every lane. `Source.collect` adds to it."""

    @property
    def plan(self) -> ReplayPlan: ...

    def add(self, rows: Step, carry: PyTree) -> None:
        """Append (time, lanes) rows, and the policy's carry after each."""

    def sample(self, key: Array, batch: int, *, newest_first: bool = False) -> Windows:
        """Draw windows uniformly. `newest_first` begins with those that no such call has seen yet."""

    def refresh(self, windows: Windows, carry: PyTree) -> None:
        """Replace what is stored with every row of these windows but row 0."""

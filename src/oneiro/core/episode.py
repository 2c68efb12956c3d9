"""A recorded episode, in the one alignment that every format is brought to."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """`observations[key][t]` is seen, `actions[t]` is taken, and `rewards[t]` is paid for it.

    T actions come with T + 1 observations, or with T where the format does not store the final one.
    """

    observations: dict[str, Any]
    """Arrays by key. Nested keys are joined by "/", and an observation without a name is `obs`."""
    actions: Any = None
    """An array, a flat dict of arrays, or None."""
    rewards: np.ndarray | None = None
    terminated: bool = False
    truncated: bool = False
    """Cut short, by a time limit or the end of the recording. Where a format does not say, neither flag is set."""
    instruction: str | None = None
    seed: int | None = None
    """What the environment was reset with."""
    label: int | None = None
    """An index into the dataset's `classes`."""

    def __repr__(self) -> str:
        return f"Episode(steps={self.steps}, observations={list(self.observations)})"

    @property
    def rows(self) -> int:
        """How many observations are stored."""
        return len(next(iter(self.observations.values())))

    @property
    def steps(self) -> int:
        """T. Without actions and rewards, it is one less than the observations."""
        counted = next(iter(self.flat_actions.values()), self.rewards)
        return self.rows - 1 if counted is None else len(counted)

    @property
    def has_final_observation(self) -> bool:
        return self.rows > self.steps

    @property
    def flat_actions(self) -> dict[str, np.ndarray]:
        """The actions as a dict in any case: one without a name is `action`."""
        if self.actions is None:
            return {}
        return self.actions if isinstance(self.actions, dict) else {"action": self.actions}

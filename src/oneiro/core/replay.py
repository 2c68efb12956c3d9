"""The interface of a replay: what an algorithm asks for, and what it is given."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from oneiro.core.step import Action, Array, PyTree, Step

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
"""The observations of a goal-conditioned environment."""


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
    prioritised: bool = False
    """Whether `transitions` draws in proportion to priorities."""
    hindsight: float = 0.0
    """The share of `transitions` whose goal is replaced by one that was achieved later in the episode."""


class Windows(NamedTuple):
    """A batch of windows from a replay."""

    rows: Step
    """Shaped (batch, window). Within episodes, `extras["padding"]` marks rows past the end of a short one."""
    carry: PyTree
    """What is stored with each window's row 0."""
    lane: Array
    start: Array


class Transitions(NamedTuple):
    """A batch of windows, each reduced to what a one-step or n-step target needs."""

    obs: dict[str, Array]
    mask: Array | None
    action: Action
    reward: Array
    """The discounted sum, up to the end of the window or of the episode."""
    continuation: Array
    """What the value of `next_obs` is multiplied by: the discount for each step taken, or 0 if it is terminal."""
    next_obs: dict[str, Array]
    next_mask: Array | None
    counts: Array
    """False where the window starts no transition."""
    slot: Array | None = None
    """Where a prioritised replay keeps it."""
    priority: Array | None = None


class GoalRules(Protocol):
    """What a goal-conditioned environment would have said under other goals. Goals are as in `Step.obs`."""

    def reward(self, achieved: Array, desired: Array) -> Array:
        """Return what is paid on arriving at each of a batch of `achieved` goals."""

    def ends(self, achieved: Array, desired: Array) -> Array:
        """Return where arriving there is terminal on account of the goal."""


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

    def transitions(self, key: Array, batch: int, discount: float) -> Transitions:
        """Draw transitions of up to `plan.window - 1` steps, by priority and with hindsight if the plan says so.

        This `key` is two words, of which stream 0 of `numerics.counter_noise` is used.
        """

    def prioritise(self, slot: Array, priority: Array) -> None:
        """Replace the priorities of transitions that were just drawn. Of several for one slot, the largest holds."""

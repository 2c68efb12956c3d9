"""What an environment reports, and the one convention for episode boundaries."""

from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any
"""A NumPy or a JAX array: host and compiled environments report the same structure."""

PyTree: TypeAlias = Any

Action: TypeAlias = dict[str, Array]
"""Discrete parts count from 0. Continuous parts span [-1, 1]; the environment clips and rescales them."""


class Step(NamedTuple):
    """One row for each lane. Every leaf has the same leading axes: (lanes,) or (time, lanes).

    An episode of N actions is N + 1 rows. Going from a `last` row to the next `first` row is no
    transition: the action chosen there is ignored, enters no loss and is not counted as a step.
    """

    obs: dict[str, Array]
    """Images are uint8 with channels last, discrete values int32 from 0, the rest float32."""
    prev_action: Action
    """The action that led here, before clipping; zeros where `first`."""
    reward: Array
    """Paid on arriving here; 0 where `first`."""
    first: Array
    last: Array
    """`obs` is the episode's true final observation."""
    terminal: Array
    """`last`, and not because time ran out."""
    extras: dict[str, Array]
    """Not inputs of the policy: the episode's `seed`, its `elapsed` steps and its `score` so far,
    and `action_mask` where the environment gives one.

    A task leaves `score` as the environment's own, and adds the `level` of a mix and its reports: the `outcome`,
    each `signal/NAME`, and the episode's count of each `event/NAME` and sum of each `reward/NAME` so far."""


def is_report(extra: str) -> bool:
    """Whether an extra only tells how a task is going. Nothing learns from those, so no replay stores them."""
    return "/" in extra or extra == "outcome"


def without_reports(step: Step) -> Step:
    return step._replace(extras={key: value for key, value in step.extras.items() if not is_report(key)})

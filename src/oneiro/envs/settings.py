"""The `env` section of a recipe."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from oneiro.core.settings import Count, Positive, Whole
from oneiro.envs.tasks.settings import Task

ImageLayout = Literal["auto", "channels_last", "channels_first", "none"]
_Side = Annotated[int, Field(ge=8)]
_Size = Annotated[tuple[_Side, _Side], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v, v))]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Which problem is played. A goal fixes these settings."""

    id: str | None = None
    """A Gymnasium id, `module:Id`, `module:Class` or `suite:name`; null for a Python callable."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for the environment's constructor."""
    time_limit: Count | None = None
    """Simulator steps after which an episode is cut. It replaces the limit of a Gymnasium id; a suite's own limit
    may still end an episode sooner."""


@dataclass(frozen=True, kw_only=True)
class EnvSettings(Problem):
    """A problem, how the agent sees it, and where it runs."""

    task: Task | None = None
    """A [task](#a-task) for training, laid over the goal's."""
    action_repeat: Count = 1
    """Simulator steps for each action. Their rewards are summed, and they count as one step."""
    frame_stack: Count = 1
    """How many recent observations the agent sees at once."""
    pixels: bool = False
    """Observe rendered pictures in place of the state."""
    resize: _Size | None = None
    """The side, or [height, width], that images are averaged to."""
    grey: bool = False
    """Turn colour images into one channel."""
    images: ImageLayout = "auto"
    """How to read observations with two or three axes; `none` takes them as plain numbers."""
    action_mask: bool = True
    """Honour an [action mask](environments.md#action-masks) in `info` or in the observation."""
    batched: bool = True
    """Let a suite step all lanes in one native call, where it can. Such a run's resume starts new episodes."""
    workers: Whole = 0
    """Processes that step the lanes; 0 steps them in this one."""
    worker_timeout: Positive = 60.0
    """Seconds that a worker may take over one step before it counts as hung."""

    @property
    def levels(self) -> int:
        return len(self.task.levels) or 1 if self.task else 1

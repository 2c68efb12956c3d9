"""What counts as success. A goal knows nothing of algorithms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from oneiro.core.settings import NOT_BOOLEAN, Count, build
from oneiro.envs.seeds import BLOCK
from oneiro.envs.settings import Task
from oneiro.runs.sheets import Sheet, overlay

Metric = Literal["mean_return", "min_return", "max_return", "mean_length"]
Actions = Literal["greedy", "sampled"]


@dataclass(frozen=True, kw_only=True)
class Goal:
    """An environment, a way of playing it, and conditions on the result."""

    name: str = "goal"
    """By default the name of its file."""
    description: str = ""
    """One line for `oneiro list`."""
    env: Task | None = None
    """Where evidence is gathered; by default the training environment, or a twin's original."""
    episodes: Annotated[int, Field(gt=0, le=BLOCK // 4), NOT_BOOLEAN] = 100
    """How many episodes are played."""
    first_seed: Annotated[int, Field(ge=0, le=BLOCK // 2), NOT_BOOLEAN] = 0
    """Episode i is reset with this seed plus i."""
    actions: Actions = "greedy"
    """Whether the agent takes its likeliest action or draws one."""
    max_steps: Count = 10_000
    """Steps after which an episode that has not ended is cut and scored as it stands."""
    at_least: dict[Metric, float] = field(default_factory=dict)
    """Lower limits on `mean_return`, `min_return`, `max_return` or `mean_length`."""
    at_most: dict[Metric, float] = field(default_factory=dict)
    """Upper limits on the same."""
    budget: Count | None = None
    """The most simulator steps that training may take. The evidence reports on it apart from the verdict."""

    def met_by(self, metrics: Mapping[Metric, float]) -> bool | None:
        """Return None if there is no condition to meet."""
        results = [metrics[name] >= limit for name, limit in self.at_least.items()]
        results += [metrics[name] <= limit for name, limit in self.at_most.items()]
        return all(results) if results else None

    @property
    def conditions(self) -> str:
        limits = (("≥", self.at_least), ("≤", self.at_most))
        return " and ".join(f"{name} {sign} {limit:g}" for sign, some in limits for name, limit in some.items())


def load_goal(goal: Any) -> Goal:
    """Return the goal with this name, in this file, or with these settings."""
    sheet = overlay(Sheet(), {"goal": goal if isinstance(goal, Mapping) else str(goal)})
    return build(Goal, sheet.values["goal"], prefix="goal.", origins=sheet.origins)

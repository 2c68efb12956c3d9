"""How a score was measured. Scores are pooled only if all of it is the same."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any

from oneiro.runs.goal import Goal
from oneiro.runs.sheets import flatten

_ENDINGS = ("success", "failure", "timeout", "levels")
_SMALLER_IS_BETTER = re.compile(r"(^|[_/])(loss|error)($|[_/])")


@dataclass(frozen=True)
class Protocol:
    metric: str
    higher_is_better: bool = True
    goal: str | None = None
    conditions: str = ""
    threshold: float | None = None
    """The goal's lower limit on the metric."""
    budget: int | None = None
    env: str | None = None
    """Where the evidence was gathered; None for a Python callable, and for recordings."""
    rules: dict[str, Any] = field(default_factory=dict)
    """All else that decides the score: episodes and how they were played, or which recordings were held out."""

    @cached_property
    def key(self) -> str:
        return canonical(vars(self))

    @property
    def subject(self) -> str:
        if "data.path" in self.rules:
            return PurePath(self.rules["data.path"]).name
        return self.env or "a Python callable"

    @property
    def title(self) -> str:
        return f"{self.goal} ({self.subject})" if self.goal else self.subject

    def describe(self) -> str:
        rules = {key: value for key, value in self.rules.items() if key != "spaces" and not key.startswith("task.")}
        if "episodes" in rules:
            episodes, seed, steps = (rules.pop(key) for key in ("episodes", "first_seed", "max_steps"))
            played = f"{episodes:,} {rules.pop('actions')} episode{'s' * (episodes != 1)}"
            words = f"{played} from seed {seed:,}, of {steps:,} steps at most"
        else:
            words = "held-out recordings"
        return "; ".join([words, *(f"{key}={written(value)}" for key, value in rules.items())])

    def differences(self, other: "Protocol") -> list[str]:
        ours, theirs = (asdict(each) | each.rules for each in (self, other))
        derived = ("rules", "threshold", "higher_is_better")
        return [key for key in ours | theirs if key not in derived and ours.get(key) != theirs.get(key)]


def protocol_of(settings: Mapping[str, Any], info: Mapping[str, Any], metric: str | None) -> Protocol:
    """Read a protocol from a run's dotted settings, so that a run without evidence has one too."""
    given = _under(settings, "goal.")
    goal = Goal(at_least=_under(given, "at_least."), at_most=_under(given, "at_most."), rank_by=given.get("rank_by"))
    is_offline = settings.get("data.use") == "train"
    is_higher = (
        not metric or metric == goal.ranking or not (metric in goal.at_most or _SMALLER_IS_BETTER.search(metric))
    )
    recordings = {key: settings.get(key) for key in ("data.path", "data.split", "data.keys", "data.validation")}
    recordings = {key: value for key, value in recordings.items() if value is not None}
    if not info["has_env"] or (is_offline and metric and not re.match("(mean|min|max|worst|success)_", metric)):
        # Each algorithm has a loss of its own, and errors depend on the pictures' size.
        own = {"algorithm": settings["algo.name"]} if "loss" in (metric or "loss") else {}
        rules = recordings | own | {"spaces": info["spaces"]}
        return Protocol(metric or "loss", bool(metric) and is_higher, rules=rules)
    original = flatten(info["original_env"]) if info.get("original_env") else _under(settings, "env.")
    env, rules = _problem(_under(given, "env."), original)
    rules |= _task_rules(given, original) | ({} if env else {"spaces": info["spaces"]})
    played = {"episodes": settings["trainer.eval_episodes"], "first_seed": goal.first_seed, "max_steps": goal.max_steps}
    rules |= {key: int(given.get(key, usual)) for key, usual in played.items()}
    rules["actions"] = str(given.get("actions", goal.actions))
    metric, name = str(metric or goal.ranking), str(given.get("name", goal.name))
    named = None if name == goal.name else name
    return Protocol(
        metric, is_higher, named, goal.conditions, goal.at_least.get(metric), given.get("budget"), env, rules
    )


def _problem(of_goal: Mapping[str, Any], original: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Follow `evidence.goal_task`: a goal with an id names the whole problem, and another changes the run's."""
    base = {} if of_goal.get("id") else original
    env, time_limit = (of_goal.get(key) or base.get(key) for key in ("id", "time_limit"))
    kwargs = _under(of_goal, "kwargs.") or _under(base, "kwargs.")
    return env and str(env), flatten(kwargs, "kwargs.") | ({"time_limit": time_limit} if time_limit else {})


def _task_rules(goal: Mapping[str, Any], original: Mapping[str, Any]) -> dict[str, Any]:
    """Rewards, inputs and action tables are the agent's own affair, and change no score."""
    task = _under(goal, "task.") or ({} if goal.get("env.id") else _under(original, "task."))
    task = {key: value for key, value in task.items() if value not in (None, [], {})}
    counts = _under(goal, "task.") or any(key.partition(".")[0] in _ENDINGS for key in task)
    sections = (*_ENDINGS, "signals", "events") if counts else ()
    return {f"task.{key}": value for key, value in task.items() if key.partition(".")[0] in sections}


def _under(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}


def canonical(values: Any) -> str:
    return json.dumps(values, sort_keys=True, default=str)


def written(value: Any) -> str:
    """Return a setting as one would type it, to four digits."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str, separators=(",", ":"))
    )

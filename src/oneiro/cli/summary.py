"""Runs and scores, as data and in words."""

from collections.abc import Sequence
from typing import Any

from oneiro.cli.output import Answer, table
from oneiro.runs.folder import shown
from oneiro.runs.goal import Goal
from oneiro.runs.run import Run, files_of

_REASONS = {
    "steps": "its steps ran out",
    "minutes": "its minutes ran out",
    "goal": "an evaluation met the goal",
    "plateau": "evaluations stopped improving",
    "callback": "a callback stopped it",
}


def summarise(run: Run) -> Answer:
    files, evidence = files_of(run), run.evidence
    recipe, reason = files.recipe, files.info["reason"]
    data: dict[str, Any] = {
        "run": str(shown(run.path)),
        "status": run.status,
        "reason": reason,
        "algorithm": recipe.algo_name,
        "env": recipe.env.id,
        "seed": recipe.seed,
        "steps": run.steps,
        "goal": recipe.goal.name if recipe.goal else None,
        "episodes": len(evidence["episodes"]) if evidence else 0,
    }
    data |= {key: (evidence or {}).get(key) for key in ("mean_return", "interval", "passed", "checkpoint")}
    why = f": {_REASONS.get(reason, reason).splitlines()[0]}" if reason else ""
    rows = [
        (
            "run",
            f"{data['run']} ({recipe.algo_name} on {recipe.env.id or 'a Python callable'}, seed {recipe.seed})",
        ),
        ("status", f"{run.status} at step {run.steps:,}{why}"),
    ]
    if evidence:
        score = describe_score(evidence["mean_return"], evidence["interval"], data["episodes"], recipe.protocol)
        rows.append(("evidence", f"{score} of {evidence.get('env') or 'it'}"))
        rows.append(("agent", f"the checkpoint at step {evidence['checkpoint']['step']:,}"))
        if evidence["passed"] is not None:
            over = ", but over its budget" if evidence["passed"] and evidence.get("within_budget") is False else ""
            rows.append(("goal", describe_verdict(recipe.protocol, evidence["passed"]) + over))
    return Answer(data, table(rows))


def describe_score(mean: float, interval: Sequence[float] | None, episodes: int, goal: Goal) -> str:
    spread = f" (95%: {interval[0]:.5g} to {interval[1]:.5g})" if interval else ""
    return f"mean return {mean:.5g}{spread} in {episodes:,} {goal.actions} episode{'s' * (episodes != 1)}"


def describe_verdict(goal: Goal, passed: bool) -> str:
    return f"{'met' if passed else 'NOT met'}: {goal.conditions} ({goal.name})"

"""`oneiro list`."""

import inspect
from collections.abc import Callable

from oneiro.cli.output import Answer, table
from oneiro.core.errors import OneiroError, suggest
from oneiro.core.registry import ALGORITHMS, SUITES
from oneiro.runs.goal import load_goal
from oneiro.runs.sheets import load_sheet, shipped


def _algorithms() -> dict[str, str]:
    return {name: (inspect.getdoc(ALGORITHMS[name]) or "").partition("\n")[0] for name in ALGORITHMS.names()}


def _recipes() -> dict[str, str]:
    return {name: load_sheet("recipe", name).values.get("description", "") for name in shipped("recipe")}


def _goals() -> dict[str, str]:
    return {
        goal.name: f"{goal.conditions} in {goal.episodes:,} {goal.actions} episodes of {goal.env and goal.env.id}"
        for goal in map(load_goal, shipped("goal"))
    }


def _envs() -> dict[str, str]:
    import gymnasium

    ours: dict[str, str] = {}
    for prefix in SUITES.names():
        try:
            suite = SUITES[prefix]
            names = [suite.name_form] if hasattr(suite, "name_form") else suite.names()
            ours |= {f"{prefix}:{name}": f"the {prefix} suite" for name in names}
        except OneiroError as error:
            ours[f"{prefix}:..."] = str(error).replace("\n", "; ")
    return ours | {
        name: "Gymnasium, " + spec.entry_point.removeprefix("gymnasium.envs.").partition(".")[0].replace("_", " ")
        for name, spec in sorted(gymnasium.registry.items())
        if isinstance(spec.entry_point, str) and not spec.namespace
    }


_KINDS: dict[str, Callable[[], dict[str, str]]] = {
    "algorithms": _algorithms,
    "recipes": _recipes,
    "goals": _goals,
    "envs": _envs,
}


def list_names(kind: str | None) -> Answer:
    if kind is not None and kind not in _KINDS:
        raise OneiroError(f"cannot list {kind}", suggest(kind, _KINDS))
    found = {name: _KINDS[name]() for name in ([kind] if kind else _KINDS)}
    text = "\n\n".join(f"{name}\n{table(list(items.items()), indent='  ')}" for name, items in found.items())
    data = {name: [{"name": k, "description": v} for k, v in items.items()] for name, items in found.items()}
    return Answer(data, text)

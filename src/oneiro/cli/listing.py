"""`oneiro list`."""

import inspect
from collections.abc import Callable
from importlib.util import find_spec

from oneiro.cli.output import Answer, table
from oneiro.core.errors import OneiroError, suggest
from oneiro.core.extras import install_command
from oneiro.core.registry import ALGORITHMS, SUITES
from oneiro.runs.goal import load_goal
from oneiro.runs.sheets import load_sheet, shipped

_GYMNASIUM_EXTRAS = {"box2d": "Box2D", "mujoco": "mujoco"}
"""The module that each of these families needs. Its extra has the family's name."""


def _first_line(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def _algorithms() -> dict[str, str]:
    return {name: _first_line(ALGORITHMS[name]) for name in ALGORITHMS.names()}


def _recipes() -> dict[str, str]:
    return {name: load_sheet("recipe", name).values.get("description", "") for name in shipped("recipe")}


def _goals() -> dict[str, str]:
    return {
        goal.name: f"{goal.conditions or 'no condition'} in {goal.episodes:,} {goal.actions} episodes"
        + (f" of {goal.env.id}" if goal.env and goal.env.id else "")
        for goal in map(load_goal, shipped("goal"))
    }


def _ids(prefix: str) -> dict[str, str]:
    suite = SUITES[prefix]
    names = [*suite.names(), *([suite.name_form] if hasattr(suite, "name_form") else [])]
    return {f"{prefix}:{name}": f"the {prefix} suite" for name in names}


def _presence(package: str, fix: str) -> str:
    return "Installed." if find_spec(package) else f"Not installed: {fix}."


def _suite(prefix: str) -> str:
    """Describe a suite without importing its simulator: all of them together would take a minute."""
    suite = SUITES[prefix]
    about = _first_line(suite) or f"the {prefix} suite"
    package, extra, interpreter = (getattr(suite, name, None) for name in ("package", "extra", "interpreter"))
    if interpreter and interpreter.command:
        return f"{about} Runs in the Python that {interpreter.variable} names."
    if not package:
        return about
    fix = install_command(extra) if extra else interpreter.fix if interpreter else f"it needs {package}"
    return f"{about} {_presence(package, fix)}"


def _gymnasium(entry_point: str) -> str:
    family = entry_point.removeprefix("gymnasium.envs.").partition(".")[0]
    about = f"Gymnasium, {family.replace('_', ' ')}."
    package = _GYMNASIUM_EXTRAS.get(family)
    return f"{about} {_presence(package, install_command(family))}" if package else about


def _envs() -> dict[str, str]:
    import gymnasium

    ours: dict[str, str] = {}
    for prefix in SUITES.names():
        try:
            ours[f"{prefix}:..."] = _suite(prefix)
        except OneiroError as error:
            ours[f"{prefix}:..."] = str(error).replace("\n", "; ")
    return ours | {
        name: _gymnasium(spec.entry_point)
        for name, spec in sorted(gymnasium.registry.items())
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("gymnasium.") and not spec.namespace
    }


_KINDS: dict[str, Callable[[], dict[str, str]]] = {
    "algorithms": _algorithms,
    "recipes": _recipes,
    "goals": _goals,
    "envs": _envs,
}


def list_names(kind: str | None, suite: str | None) -> Answer:
    if kind is not None and kind not in _KINDS:
        raise OneiroError(f"cannot list {kind}", suggest(kind, _KINDS))
    if suite and kind != "envs":
        raise OneiroError(f"{kind} have no suites", f"run `oneiro list {kind}`, or `oneiro list envs {suite}`")
    kinds = [kind] if kind else _KINDS
    found = {"envs": _ids(suite.removesuffix(":"))} if suite else {name: _KINDS[name]() for name in kinds}
    text = "\n\n".join(f"{name}\n{table(list(items.items()), indent='  ')}" for name, items in found.items())
    if "envs" in found and not suite:
        text += "\n\n  `oneiro list envs SUITE` gives every id of a suite."
    data = {name: [{"name": k, "description": v} for k, v in items.items()] for name, items in found.items()}
    return Answer(data, text)

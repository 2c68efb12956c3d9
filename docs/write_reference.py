"""Write settings.md, options.md and api.md from the code that declares what they list."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import oneiro
import oneiro.checks
from oneiro.agents.planning import Planning
from oneiro.cli.app import app
from oneiro.core import interfaces, settings
from oneiro.core.archive import ArchivePlan, Cells, Explorer, Place
from oneiro.core.registry import ALGORITHMS
from oneiro.core.replay import Replay, ReplayPlan, Transitions, Windows
from oneiro.core.spec import Field, ModelSpec, Spec
from oneiro.core.step import Step
from oneiro.data.reading import About, Summary
from oneiro.data.settings import DataSettings
from oneiro.envs.settings import EnvSettings
from oneiro.envs.tasks.settings import Ending, Event, Level, Reward, Signal, Task
from oneiro.models.model import Rollout
from oneiro.numerics.schedules import Schedule
from oneiro.runs.action_maps import ActionMap
from oneiro.runs.goal import Goal
from oneiro.runs.hosts.settings import HostSettings
from oneiro.runs.recipe import RunSettings, TrainerSettings
from oneiro.sharing.publishing import Pushed
from oneiro.sweeps.manifest import Trial

SETTINGS = """# Settings

`write_reference.py` generates this page from the code. A setting goes in a [recipe](recipes.md), or after a command as
`KEY=VALUE`. A task is given as `env.task` or `goal.task`. A setting marked † also takes a [schedule](#schedules).
"""
OPTIONS = """# Options

`write_reference.py` generates this page from the code, and `oneiro COMMAND --help` prints the same.
[Commands](commands.md) describes their output and exit status.
"""
API = """# API

`write_reference.py` generates this page from the code. [Python](python.md) shows how its parts go together, and
[Extending](extending.md) how to implement the interfaces.
"""


def settings_section(title: str, cls: type, prefix: str) -> str:
    lines = [f"## {title}", "", "| Setting | Default | Meaning |", "| --- | --- | --- |"]
    for name, about in settings.schema(cls)["properties"].items():
        if "$ref" not in about:
            lines.append(setting_row(prefix + name, about))
    return "\n".join(lines) + "\n"


def setting_row(name: str, about: dict[str, Any]) -> str:
    mark = " †" if "/Schedule" in json.dumps(about) else ""
    default = f"`{json.dumps(about['default'])}`" if "default" in about else ""
    choices = f" One of {', '.join(f'`{choice}`' for choice in about['enum'])}." if "enum" in about else ""
    return f"| `{name}`{mark} | {default} | {' '.join(about['description'].split())}{choices} |"


def settings_page() -> str:
    sections = [
        ("The run", RunSettings, ""),
        ("The environment", EnvSettings, "env."),
        ("The data", DataSettings, "data."),
        ("The trainer", TrainerSettings, "trainer."),
        ("Hosts", HostSettings, "hosts."),
        ("The goal", Goal, "goal."),
        ("A task", Task, "task."),
        ("Signals", Signal, ""),
        ("Events", Event, ""),
        ("Outcomes", Ending, ""),
        ("Rewards", Reward, ""),
        ("Levels", Level, ""),
        *((f"`{name}`", ALGORITHMS[name], "algo.") for name in ALGORITHMS.names()),
        ("A planner", Planning, "planner."),
        ("Cells", Cells, "algo.cells."),
        ("Schedules", Schedule, ""),
    ]
    return "\n".join([SETTINGS, *(settings_section(*parts) for parts in sections)])


def options_page() -> str:
    return "\n".join([OPTIONS, *command_sections(typer.main.get_command(app), "oneiro")])


def command_sections(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for verb in sorted(command.commands):
            yield from command_sections(command.commands[verb], f"{name} {verb}")
        return
    about = inspect.cleandoc(command.help).partition("\b")[0].strip()
    lines = [f"## `{name}`", "", about, "", "| Argument or option | Default | Meaning |", "| --- | --- | --- |"]
    yield "\n".join([*lines, *map(option_row, command.params), ""])


def option_row(option: Any) -> str:
    if option.param_type_name == "argument":
        spelling, is_flag = option.metavar or option.name.upper(), False
    else:
        spelling, is_flag = " / ".join(option.opts + option.secondary_opts), option.is_flag
        spelling += "" if is_flag else f" {option.metavar or option.name.upper()}"
    default = "Required" if option.required else "" if is_flag or option.default is None else f"`{option.default}`"
    if option.secondary_opts:
        default = f"`{(option.opts if option.default else option.secondary_opts)[0]}`"
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{spelling}`", default, option.help or "")) + " |"


def api_page() -> str:
    public = [getattr(oneiro, name) for name in oneiro.__all__]
    groups = {
        "Functions": [item for item in public if inspect.isfunction(item)],
        "Classes": [item for item in public if inspect.isclass(item) and not issubclass(item, BaseException)],
        "What they return": [About, ActionMap, Pushed, Rollout, Summary, Trial],
        "Errors": [item for item in public if inspect.isclass(item) and issubclass(item, BaseException)],
        "Checks": [getattr(oneiro.checks, name) for name in oneiro.checks.__all__],
        "Interfaces": [Step, *(x for x in vars(interfaces).values() if inspect.isclass(x) and is_from(x, interfaces))],
        "Spaces": [Field, Spec, ModelSpec],
        "The replay": [ReplayPlan, Replay, Windows, Transitions],
        "The archive": [ArchivePlan, Explorer, Place],
    }
    leads = {
        "What they return": "Calls return these, and you need not import them.",
        "Checks": "These are in `oneiro.checks`.",
        "Interfaces": "These are in `oneiro.core.interfaces`, and `Step` in `oneiro.core.step`.",
        "Spaces": "These are in `oneiro.core.spec`.",
        "The replay": "These are in `oneiro.core.replay`.",
        "The archive": "These are in `oneiro.core.archive`.",
    }
    parts = [API]
    for title, items in groups.items():
        parts += [f"## {title}\n\n{leads.get(title, 'These are in `oneiro`.')}\n", *map(api_entry, items)]
    return "\n".join(parts)


def is_from(item: Any, module: Any) -> bool:
    return item.__module__ == module.__name__


def api_entry(item: Any) -> str:
    """Read the source, since only that has the annotations as they were written and the docstrings of fields."""
    node: Any = ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]
    parts = [f"### `{node.name}`"]
    if isinstance(node, ast.FunctionDef):
        defaults = item.__kwdefaults__ or {}  # As values, where the source names a constant.
        node.args.kw_defaults = [
            ast.Constant(defaults[each.arg]) if each.arg in defaults else None for each in node.args.kwonlyargs
        ]
        parts.append(f"```python\n{stub(node)}\n```")
    elif issubclass(item, BaseException):
        parts.append(f"A subclass of `{item.__base__.__name__}`.")
    parts.append(ast.get_docstring(node))
    if isinstance(node, ast.ClassDef) and (rows := list(member_rows(node))):
        parts.append("\n".join(["| Member | Meaning |", "| --- | --- |", *rows]))
    return "\n\n".join(filter(None, parts)) + "\n"


def stub(node: ast.FunctionDef) -> str:
    result = f") -> {ast.unparse(node.returns)}: ..."
    if len(line := f"def {node.name}({', '.join(parameters(node))}{result}") <= 88:
        return line
    return "\n".join([f"def {node.name}(", *(f"    {each}," for each in parameters(node)), result])


def parameters(node: ast.FunctionDef) -> list[str]:
    def written(argument: ast.arg, default: ast.expr | None = None) -> str:
        text = f"{argument.arg}: {annotation(argument.annotation)}" if argument.annotation else argument.arg
        return (text + (f" = {ast.unparse(default)}" if default else "")).replace("'", '"')

    given = node.args
    found = list(map(written, given.args, [None] * (len(given.args) - len(given.defaults)) + given.defaults))
    if given.vararg or given.kwonlyargs:
        found.append("*" + (written(given.vararg) if given.vararg else ""))
    found += map(written, given.kwonlyargs, given.kw_defaults)
    found += [f"**{written(given.kwarg)}"] if given.kwarg else []
    return [each for each in found if each != "self"]


def annotation(node: Any) -> str:
    return node.value if isinstance(node, ast.Constant) and node.value else ast.unparse(node)


def member_rows(node: ast.ClassDef) -> Iterator[str]:
    """Attributes that `__init__` sets are listed if they are annotated."""
    body = [line for each in node.body for line in (each.body if getattr(each, "name", "") == "__init__" else [each])]
    for member, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(member, ast.AnnAssign):
            name = ast.unparse(member.target).removeprefix("self.")
            about = getattr(after.value, "value", "") if isinstance(after, ast.Expr) else ""
            spelling = f"{name}: {annotation(member.annotation)}"
        elif isinstance(member, ast.FunctionDef):
            name, about, result = member.name, ast.get_docstring(member) or "", annotation(member.returns)
            is_property = any("property" in ast.unparse(each) for each in member.decorator_list)
            spelling = f"{name}: {result}" if is_property else f"{name}({', '.join(parameters(member))}) -> {result}"
        else:
            continue
        if f"{node.name}.{name}" in ("Place.trail", "Place.row", "Place.snapshot", "Place.size"):
            continue  # They are the archive's own.
        if not name.startswith("_") or name in ("__call__", "__getitem__", "__len__"):
            cells = ("`" + spelling.replace("'", '"') + "`", " ".join(about.split()))
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


PAGES = {"settings.md": settings_page, "options.md": options_page, "api.md": api_page}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")

"""The public surface as text, read from the code.

Annotations are taken from the source and defaults from the objects, so every Python gives the same text.
"""

import ast
import dataclasses
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import typer

import oneiro
import oneiro.checks
from oneiro.agents.actor_critic import AbstractActorCritic, Design
from oneiro.agents.planning import Planning
from oneiro.cli.app import app
from oneiro.core import archive, interfaces, replay, settings, spec, step
from oneiro.core.registry import ALGORITHMS, SUITES
from oneiro.data.reading import About, Summary
from oneiro.deploy import runtime
from oneiro.envs.remote.child import Interpreter
from oneiro.envs.remote.env import RemoteEnv
from oneiro.envs.remote.far import serving
from oneiro.models.model import Rollout
from oneiro.numerics.distributions import ActionDistribution
from oneiro.player.server import make_app
from oneiro.runs.action_maps import ActionMap
from oneiro.runs.hosts.settings import HostSettings
from oneiro.runs.recipe import RunSettings
from oneiro.runs.sheets import shipped
from oneiro.sharing.publishing import Pushed
from oneiro.sweeps.manifest import Trial
from oneiro.sweeps.suites import BENCHMARKS

RECORD = Path(__file__).with_name("surface.txt")
EXAMPLES = Path(__file__).parents[2] / "examples"
RETURNED = (About, ActionMap, Pushed, Rollout, Summary, Trial)
"""Users get these from public calls, and have no need to import them."""
REMOTE = (RemoteEnv, Interpreter, serving.box, serving.discrete, serving.scratch_folder)
INNER_WORKINGS = re.compile(r"\b(Trail[.(]|Place\.(trail|row|snapshot|size))")
"""How the archive packs a place, which an algorithm only hands back."""
SPECIAL_METHODS = ("__call__", "__fspath__", "__getitem__", "__len__")


def surface():
    sections = {
        "Python": exported("oneiro", oneiro) + exported("oneiro.checks", oneiro.checks),
        "Returned by those": [line for kind in RETURNED for line in of_class(kind.__name__, kind)],
        "In a bundle": [
            line
            for kind in (runtime.Agent, runtime.Model)
            for line in of_class(f"oneiro_runtime.{kind.__name__}", kind, is_built_by_users=True)
        ],
        "Extension points": [line for module in (interfaces, step, spec, replay, archive) for line in classes(module)],
        "Parts that the examples build with": borrowed(),
        "An adapter in another interpreter": [line for each in REMOTE for line in of_part(each.__module__, each)],
        "Commands": of_command("oneiro", typer.main.get_command(app)),
        "The player's routes": sorted(f"{type(route).__name__} {route.path}" for route in make_app(Path()).routes),
        "Settings of a run": sorted([*settings.names(RunSettings), *settings.names(HostSettings, "hosts.")]),
        "Settings of a planner": sorted(settings.names(Planning, "planner.")),
        "Settings of each algorithm": [
            f"{name} {key}"
            for name in built_in(ALGORITHMS)
            for key in sorted(settings.names(ALGORITHMS[name], "algo."))
        ],
        "Names": [f"{kind} {name}" for kind, some in names().items() for name in sorted(some)],
    }
    return "\n".join(
        f"# {title}\n" + "".join(f"{line}\n" for line in lines if not INNER_WORKINGS.search(line))
        for title, lines in sections.items()
    )


def borrowed():
    """Of the classes that the examples import or are handed, only the members that they name are public."""
    nodes = [node for path in EXAMPLES.glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("oneiro.")]
    named = {node.attr for node in nodes if isinstance(node, ast.Attribute)} | {"__init__", *SPECIAL_METHODS}

    def as_used(module, kind):
        heading, *members = of_part(module, kind)
        is_plain = dataclasses.is_dataclass(kind) and kind.__bases__ == (object,)  # Its fields are its arguments.
        return [heading, *(line for line in members if is_plain or re.match(r"[\w.]*\.(\w+)", line)[1] in named)]

    lines = []
    for module, name in sorted({(node.module, alias.name) for node in imports for alias in node.names}):
        found = getattr(importlib.import_module(module), name)
        is_own = getattr(found, "__module__", None) == module and not module.startswith("oneiro.core.")
        is_described = inspect.isfunction(found) or (inspect.isclass(found) and is_own)
        lines += as_used(module, found) if is_described else [f"{module}.{name}"]
    handed = [line for kind in (AbstractActorCritic, ActionDistribution) for line in as_used(kind.__module__, kind)]
    return lines + handed + of_part(Design.__module__, Design)


def of_part(module, part):
    title = f"{module}.{part.__name__}"
    return of_class(title, part, is_built_by_users=True) if inspect.isclass(part) else [title + signature(part)]


def names():
    return {
        "algorithm": built_in(ALGORITHMS),
        "recipe": shipped("recipe"),
        "goal": shipped("goal"),
        "suite": built_in(SUITES),
        "environment": [f"compiled:{name}" for name in SUITES["compiled"].names()],
        "sweep --suite": BENCHMARKS,
    }


def built_in(registry):
    """Tests and installed packages register more."""
    return sorted(registry._built_in)


def exported(prefix, module):
    lines = []
    for name in sorted(module.__all__):
        found, title = getattr(module, name), f"{prefix}.{name}"
        lines += of_class(title, found) if isinstance(found, type) else [title + signature(found)]
    return lines


def classes(module):
    own = [x for name, x in sorted(vars(module).items()) if isinstance(x, type) and not name.startswith("_")]
    return [
        line
        for kind in own
        if kind.__module__ == module.__name__
        for line in of_class(f"{module.__name__}.{kind.__name__}", kind)
    ]


def of_class(title, kind, *, is_built_by_users=False):
    """Fields come first, in the order of the constructor's arguments."""
    definition, fields, members = source_of(kind), [], {}
    defaults = getattr(kind, "_field_defaults", {})
    if dataclasses.is_dataclass(kind):
        defaults = {x.name: x.default for x in dataclasses.fields(kind) if x.default is not dataclasses.MISSING}
    for node in definition.body:
        if isinstance(node, ast.AnnAssign):
            name = node.target.id
            fields.append(
                f"{name}: {text_of(node.annotation)}" + (f" = {defaults[name]!r}" if name in defaults else "")
            )
        elif isinstance(node, ast.Assign):
            members[node.targets[0].id] = f" = {text_of(node.value)}"
        elif isinstance(node, ast.FunctionDef):
            method = getattr(kind, node.name)
            members[node.name] = signature(method) if inspect.isroutine(method) else f": {text_of(node.returns)}"
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and text_of(node.value) == "self":
            members.setdefault(node.attr, "")
    members = {name: rest for name, rest in members.items() if name not in {x.partition(":")[0] for x in fields}}
    special = (*SPECIAL_METHODS, *["__init__"] * (is_built_by_users or issubclass(kind, BaseException)))
    lines = [line for line in fields if not line.startswith("_")]
    lines += [name + rest for name, rest in sorted(members.items()) if name in special or not name.startswith("_")]
    return [f"class {title}({', '.join(map(text_of, definition.bases))})", *(f"{title}.{line}" for line in lines)]


def signature(function):
    node = source_of(function)
    written = {each.arg: each.annotation for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    parameters = [
        each.replace(
            annotation=Verbatim(text_of(written[name])) if written[name] else each.empty,
            default=Verbatim(each.default.__name__) if inspect.ismodule(each.default) else each.default,
        )
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    return f"{inspect.Signature(parameters)} -> {text_of(node.returns)}"


class Verbatim(str):
    __repr__ = str.__str__


def source_of(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def text_of(node):
    is_quoted = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return node.value if is_quoted else ast.unparse(node)


def of_command(title, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments and "completion" not in each.name]
    lines = [title]
    for number, each in enumerate(arguments, 1):
        lines.append(f"{title} argument {number}: {each.metavar or each.name.upper()}{manner(each)}")
    for each in sorted(options, key=lambda each: each.opts):
        lines.append(
            f"{title} {' '.join(filter(None, [*each.opts, *each.secondary_opts, each.metavar]))}{manner(each)}"
        )
    for name, below in sorted(getattr(command, "commands", {}).items()):
        lines += of_command(f"{title} {name}", below)
    return lines


def manner(parameter):
    many = ", repeated" * (parameter.multiple or parameter.nargs == -1)
    return many + (", required" if parameter.required else f", default {parameter.default!r}")

"""The `jumanji:` suite: Jumanji (Bonnet et al., 2024), as `jumanji:Snake-v1` and the like."""

import inspect
import typing
from collections.abc import Mapping, Sequence
from typing import Any

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.extras import import_extra
from oneiro.core.interfaces import Simulator
from oneiro.core.settings import Count
from oneiro.envs.suites.overrides import checked, defaults_of


def _part_kinds(constructor: Any) -> dict[str, type]:
    """Return the class of each argument that is an object of the environment's own, such as its generator."""
    hints = typing.get_type_hints(constructor.__init__)
    kinds = {key: kind for key, hint in hints.items() for kind in typing.get_args(hint)[:1]}
    return {key: kind for key, kind in kinds.items() if kind.__module__.startswith("jumanji.environments")}


def _part(key: str, kind: type, section: Any) -> Any:
    """Build what a section names, among the classes of that kind that Jumanji keeps beside it."""
    classes = inspect.getmembers(inspect.getmodule(kind), inspect.isclass)
    choices = {name: found for name, found in classes if issubclass(found, kind) and not inspect.isabstract(found)}
    arguments = dict(section) if isinstance(section, Mapping) else {"name": section}
    name = str(arguments.pop("name", None))
    if name not in choices:
        raise OneiroError(f"env.kwargs.{key}.name cannot be {name}", suggest(name, choices))
    return choices[name](**checked(arguments, defaults_of(choices[name]), prefix=f"env.kwargs.{key}."))


class _JumanjiSuite:
    """Jumanji's puzzles and its routing and packing problems, compiled, with action masks."""

    extra = package = "jumanji"

    def names(self) -> Sequence[str]:
        return sorted(import_extra("jumanji", "jumanji").registered_environments())

    def make(self, name: str, /, **kwargs: Any) -> Simulator:
        registration = import_extra("jumanji.registration", "jumanji")
        from oneiro.envs.suites.jumanji_problem import Problem

        constructor = registration.load(registration._REGISTRY[name].entry_point)
        defaults = {key: value for key, value in defaults_of(constructor).items() if key != "viewer"}
        chosen = checked(kwargs, defaults | {"size": 320}, time_limit=Count, size=Count)
        changes = {key: chosen[key] for key in kwargs if key != "size"}
        for key, kind in _part_kinds(constructor).items():
            if not isinstance(changes.get(key), kind | None):
                changes[key] = _part(key, kind, changes[key])
        if name.startswith("Sokoban") and not changes.get("generator"):
            raise OneiroError(
                f"jumanji:{name} would download its levels from the Hugging Face Hub",
                "to allow that, set env.kwargs.generator={name: HuggingFaceDeepMindGenerator, dataset_name: "
                "unfiltered-train}; for two built-in levels, env.kwargs.generator=ToyGenerator",
            )
        return Problem(registration.make(name, **changes), chosen["size"])


SUITE = _JumanjiSuite()

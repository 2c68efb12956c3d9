"""The `jumanji:` suite: Jumanji (Bonnet et al., 2024), as `jumanji:Snake-v1` and the like."""

import inspect
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.extras import import_extra
from oneiro.core.interfaces import Simulator
from oneiro.core.settings import Count
from oneiro.envs.suites.overrides import checked, defaults_of


def _generator(constructor: type, section: Any) -> Any:
    """Build the maker of instances that a section names, among those in the environment's own folder."""
    module = import_module(constructor.__module__.removesuffix("env") + "generator")
    choices = {
        name: found
        for name, found in inspect.getmembers(module, inspect.isclass)
        if "Generator" in name and found.__module__ == module.__name__ and not inspect.isabstract(found)
    }
    arguments = dict(section) if isinstance(section, Mapping) else {"name": section}
    name = str(arguments.pop("name", None))
    if name not in choices:
        raise OneiroError(f"env.kwargs.generator.name cannot be {name}", suggest(name, choices))
    return choices[name](**checked(arguments, defaults_of(choices[name]), prefix="env.kwargs.generator."))


class _JumanjiSuite:
    """Jumanji's puzzles and its routing and packing problems, compiled, with action masks."""

    extra = package = "jumanji"

    def names(self) -> Sequence[str]:
        return sorted(import_extra("jumanji", "jumanji").registered_environments())

    def make(self, name: str, /, **kwargs: Any) -> Simulator:
        registration = import_extra("jumanji.registration", "jumanji")
        from oneiro.envs.suites.jumanji_problem import Problem

        constructor = registration.load(registration._REGISTRY[name].entry_point)
        chosen = checked(kwargs, defaults_of(constructor) | {"size": 320}, time_limit=Count, size=Count)
        changes = {key: chosen[key] for key in kwargs if key != "size"}
        if changes.get("generator") is not None and not callable(changes["generator"]):
            changes["generator"] = _generator(constructor, changes["generator"])
        if name.startswith("Sokoban") and not changes.get("generator"):
            raise OneiroError(
                f"jumanji:{name} would download its levels from the Hugging Face Hub",
                "to allow that, set env.kwargs.generator={name: HuggingFaceDeepMindGenerator, dataset_name: "
                "unfiltered-train}; for two built-in levels, env.kwargs.generator=ToyGenerator",
            )
        return Problem(registration.make(name, **changes), chosen["size"])


SUITE = _JumanjiSuite()

"""Check `env.kwargs` against settings that a simulator's own library declares, by their defaults."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from oneiro.core import settings
from oneiro.core.settings import NOT_BOOLEAN

_KINDS: dict[type, Any] = {
    bool: bool,
    int: Annotated[int, NOT_BOOLEAN],
    float: Annotated[float, NOT_BOOLEAN],
    str: str,
    list: list,
    tuple: tuple,
}


def defaults_of(constructor: Callable[..., Any]) -> dict[str, Any]:
    """Return the default of each named parameter. For one that has none, `checked` asks for a value."""
    parameters = inspect.signature(constructor).parameters.values()
    return {each.name: each.default for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}


def checked(
    given: Mapping[str, Any], defaults: Mapping[str, Any], *, prefix: str = "env.kwargs.", **kinds: Any
) -> dict[str, Any]:
    """Return `defaults` with the given changes. A value must be of its default's type, or of the one in `kinds`."""
    return _plain(settings.build(_declare(defaults, kinds), dict(given), prefix=prefix))


class _Section:
    """Tells the dataclasses that are declared here from values that happen to be dataclasses."""


def _declare(defaults: Mapping[str, Any], kinds: Mapping[str, Any]) -> type:
    def field(name: str, default: Any) -> tuple[str, Any, Any]:
        if isinstance(default, Mapping):
            section = _declare(default, {})
            return name, section, dataclasses.field(default_factory=section)
        kind = kinds.get(name, _KINDS.get(type(default), Any))
        if default is inspect.Parameter.empty:
            return name, kind, dataclasses.field()
        return name, kind, dataclasses.field(default_factory=lambda: default)

    fields = [field(name, default) for name, default in defaults.items()]
    return dataclasses.make_dataclass("Section", fields, bases=(_Section,), kw_only=True)


def _plain(value: Any) -> Any:
    return {name: _plain(part) for name, part in vars(value).items()} if isinstance(value, _Section) else value

"""Import what an extra provides, or say how to install it."""

from importlib import import_module
from types import ModuleType

from oneiro.core.errors import OneiroError, describe


def install_command(extra: str) -> str:
    return f'run pip install ".[{extra}]" in oneiro\'s folder'


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except Exception as error:
        fix = install_command(extra)
        if isinstance(error, ModuleNotFoundError):
            raise OneiroError(f"the {extra} extra is not installed", fix) from None
        raise OneiroError(f"importing {module} failed with {describe(error)}", fix) from error

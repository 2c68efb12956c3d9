"""MuJoCo picks its way of rendering once, as it is imported."""

import ctypes.util
import os
import sys
from importlib import import_module
from types import ModuleType

from oneiro.core.errors import OneiroError, describe
from oneiro.core.extras import import_extra


def import_with_opengl(module: str, extra: str) -> ModuleType:
    """Import a module that imports MuJoCo, having chosen how a machine without a display will draw."""
    if sys.platform == "linux" and "MUJOCO_GL" not in os.environ and not os.environ.get("DISPLAY"):
        # A headless machine often has the EGL library and no device for it, so that is left to the user.
        os.environ["MUJOCO_GL"] = "osmesa" if ctypes.util.find_library("OSMesa") else "disable"
    try:
        import_module("mujoco")
    except ModuleNotFoundError:
        pass
    except Exception as error:
        raise OneiroError(
            f"importing MuJoCo with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')} failed with {describe(error)}",
            "unset MUJOCO_GL, or install the library that it asks for: libosmesa6 for osmesa, libegl1 for egl",
        ) from error
    return import_extra(module, extra)

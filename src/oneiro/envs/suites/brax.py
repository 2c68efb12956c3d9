"""The `brax:` suite: Brax (Freeman et al., 2021), as `brax:name`."""

import contextlib
import functools
import inspect
import io
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal

from oneiro.core.interfaces import Simulator
from oneiro.core.settings import Count
from oneiro.envs.suites.mujoco_camera import Camera
from oneiro.envs.suites.opengl import import_with_opengl
from oneiro.envs.suites.overrides import checked, defaults_of

_OURS = {"episode_length": 1000, "randomise": None, "size": 256, "camera": None}
_KINDS: dict[str, Any] = {
    "backend": Literal["generalized", "spring", "positional", "mjx"],
    **dict.fromkeys(("episode_length", "n_frames", "size"), Count),
}


def _brax() -> ModuleType:
    with contextlib.redirect_stdout(io.StringIO()):  # MJX prints which optional packages it did not find.
        return import_with_opengl("brax.envs", "brax")


def _is_read(env: Any, field: str) -> bool:
    """A system holds MuJoCo's fields beside Brax's own, such as two masses for each body, and a backend reads one."""
    is_braxs = field.partition(".")[0] in inspect.get_annotations(type(env.sys))
    return field == "geom_friction" or (not field.startswith("_") and is_braxs != (env.backend == "mjx"))


def _pose(state: Any) -> dict[str, Any]:
    return {"qpos": state.pipeline_state.q}


class _BraxSuite:
    """Brax's control tasks on any of its four physics backends, compiled."""

    extra = package = "brax"

    def names(self) -> Sequence[str]:
        return sorted(set(_brax()._envs) - {"fast"})  # That one has no physics: it is for Brax's own tests.

    def make(self, name: str, /, **kwargs: Any) -> Simulator:
        constructor = _brax()._envs[name]
        from oneiro.envs.suites.physics import Physics
        from oneiro.envs.suites.randomisation import scaling

        chosen = checked(kwargs, defaults_of(constructor) | {"n_frames": None} | _OURS, **_KINDS)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Brax System, .* not actively being maintained")
            env = constructor(**{key: chosen[key] for key in kwargs if key not in _OURS})
        ranges = chosen["randomise"]
        draw = scaling(env.sys, ranges, functools.partial(_is_read, env)) if ranges else None
        camera = Camera(env.sys.mj_model, chosen["size"], chosen["camera"])
        return Physics(env, "sys", chosen["episode_length"], draw, camera, _pose)


SUITE = _BraxSuite()

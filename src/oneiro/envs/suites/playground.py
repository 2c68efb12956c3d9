"""The `playground:` suite: MuJoCo Playground (Zakka et al., 2025), as `playground:Task`."""

import contextlib
import io
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Simulator
from oneiro.core.settings import Count, Positive
from oneiro.envs.suites.mujoco_camera import Camera
from oneiro.envs.suites.opengl import import_with_opengl
from oneiro.envs.suites.overrides import checked

_FETCH = 'python -c "from mujoco_playground._src import mjx_env; mjx_env.ensure_menagerie_exists()"'
_POSE = ("qpos", "mocap_pos", "mocap_quat")
_OURS = {"randomise": False, "size": 256, "camera": None}
_KINDS: dict[str, Any] = {
    "episode_length": Count,
    "ctrl_dt": Positive,
    "sim_dt": Positive,
    "size": Count,
    "randomise": Any,
}
_NOT_OFFERED = {
    "action_repeat": "set env.action_repeat",
    "impl": "leave it out: Warp keeps the contacts of all lanes together, so only MJX in JAX is offered",
    "vision": "set env.pixels=true",
    "vision_config": "set env.pixels=true, with env.kwargs.size and env.kwargs.camera",
}


def _playground() -> ModuleType:
    with contextlib.redirect_stdout(io.StringIO()):  # It prints which optional packages it did not find.
        return import_with_opengl("mujoco_playground", "playground")


def _own_randomiser(name: str) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        randomiser = _playground().registry.get_domain_randomizer(name)
    if randomiser is None:
        raise OneiroError(
            f"playground:{name} has no randomiser of its own",
            "give env.kwargs.randomise fields and ranges, as in {body_mass: [0.8, 1.2]}",
        )
    return randomiser


def _pose(state: Any) -> dict[str, Any]:
    return {name: getattr(state.data, name) for name in _POSE}


class _PlaygroundSuite:
    """MuJoCo Playground's control, locomotion and manipulation tasks, compiled."""

    extra, package = "playground", "mujoco_playground"

    def names(self) -> Sequence[str]:
        library = _playground()
        return [*library.dm_control_suite.ALL_ENVS, *library.locomotion.ALL_ENVS, *library.manipulation.ALL_ENVS]

    def make(self, name: str, /, **kwargs: Any) -> Simulator:
        library = _playground()
        from oneiro.envs.suites.physics import Physics
        from oneiro.envs.suites.randomisation import from_batched, scaling

        for key in kwargs.keys() & _NOT_OFFERED.keys():
            raise OneiroError(f"Playground's setting {key} is not offered", _NOT_OFFERED[key])
        config = library.registry.get_default_config(name)
        defaults = {key: value for key, value in config.to_dict().items() if key not in _NOT_OFFERED}
        chosen = checked(kwargs, defaults | _OURS, **_KINDS)
        config.update({key: chosen[key] for key in kwargs if key not in _OURS}, impl="jax")
        if round(config.ctrl_dt / config.sim_dt) < 1:
            raise OneiroError("ctrl_dt is shorter than sim_dt, so nothing would move", "make it a multiple of sim_dt")
        # Playground would start the download unasked, in every process at once.
        if name not in library.dm_control_suite.ALL_ENVS and not library._src.mjx_env.MENAGERIE_PATH.exists():
            raise OneiroError(
                f"playground:{name} needs the robots of MuJoCo Menagerie, which have not been downloaded",
                f"fetch them once from GitHub with {_FETCH}",
            )
        env = library.registry.load(name, config)

        draw = None
        if chosen["randomise"] is True:
            draw = from_batched(env.mjx_model, _own_randomiser(name))
        elif chosen["randomise"]:
            draw = scaling(env.mjx_model, chosen["randomise"], lambda field: not field.startswith("_"))
        camera = Camera(env.mj_model, chosen["size"], chosen["camera"])
        return Physics(env, "_mjx_model", chosen["episode_length"], draw, camera, _pose)


SUITE = _PlaygroundSuite()

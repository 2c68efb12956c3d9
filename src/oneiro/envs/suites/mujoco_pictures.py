"""Let Gymnasium's MuJoCo environments draw without a display, and side by side."""

import os
from typing import Any

import gymnasium

from oneiro.core.errors import OneiroError
from oneiro.envs.suites.opengl import import_with_opengl


def require_opengl() -> None:
    import_with_opengl("mujoco", "mujoco")
    if os.environ.get("MUJOCO_GL") == "disable":
        raise OneiroError(
            "MuJoCo cannot render: MUJOCO_GL is disable, or there is neither a display nor OSMesa",
            "install libosmesa6 (apt-get install libosmesa6), or on a GPU set MUJOCO_GL=egl",
        )


def mend_rendering(env: gymnasium.Env) -> gymnasium.Env:
    """Give the renderer of `env`, or of a robot inside it, the use of its own OpenGL context and no other.

    Gymnasium draws into and frees whichever is current, so closing an evaluation's lanes would blind training's.
    """
    for part in (env.unwrapped, *vars(env.unwrapped).values()):
        if isinstance(part, gymnasium.Env) and (renderer := vars(part).get("mujoco_renderer")):
            _mend(renderer)
    return env


def _mend(renderer: Any) -> None:
    viewers, draw = renderer._viewers, renderer.render

    def render(render_mode: str) -> Any:
        if render_mode in viewers:
            viewers[render_mode].make_context_current()
        else:
            require_opengl()
        return draw(render_mode)

    def close() -> None:
        while viewers:
            viewer = viewers.popitem()[1]
            viewer.make_context_current()
            viewer.con.free()
            viewer.free()

    renderer.render, renderer.close = render, close

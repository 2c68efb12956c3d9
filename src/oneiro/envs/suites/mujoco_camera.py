"""Pictures of a MuJoCo model whose physics runs elsewhere."""

import copy
import os
import weakref
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError, describe, suggest


def require_camera(model: Any, camera: str | int) -> None:
    names = [model.camera(index).name for index in range(model.ncam)]
    if camera not in (*names, *range(-1, len(names))):
        choices = f"choose from {', '.join([*filter(None, names), '-1'])}, where -1 is the free camera"
        raise OneiroError(f"this model has no camera {camera}", suggest(str(camera), names, choices))


class Camera:
    """Takes square pictures. It opens OpenGL for the first one, so training from states needs none."""

    def __init__(self, model: Any, size: int, camera: str | int | None) -> None:
        if camera is None:
            camera = 0 if model.ncam else -1
        require_camera(model, camera)
        self._model, self._size, self._camera = model, size, camera
        self._renderer: Any = None

    def picture(self, pose: dict[str, Any]) -> np.ndarray:
        """Draw the model with these fields of `MjData`."""
        import mujoco

        if self._renderer is None:
            self._open()
        for name, value in pose.items():
            setattr(self._data, name, value)
        mujoco.mj_forward(self._model, self._data)
        self._renderer.update_scene(self._data, self._camera)
        return self._renderer.render()

    def close(self) -> None:
        if self._renderer is not None:
            self._free()
            self._renderer = None

    def _open(self) -> None:
        import mujoco

        self._model = model = copy.copy(self._model)
        model.vis.global_.offwidth = model.vis.global_.offheight = self._size
        try:
            self._renderer = mujoco.Renderer(model, self._size, self._size)
        except Exception as error:
            raise OneiroError(
                f"MuJoCo cannot render with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')}: {describe(error)}",
                "install libosmesa6 (apt-get install libosmesa6), and set MUJOCO_GL=osmesa before Python starts",
                "on a GPU, set MUJOCO_GL=egl",
            ) from None
        self._data = mujoco.MjData(model)
        self._free = weakref.finalize(self, _free, self._renderer)


def _free(renderer: Any) -> None:
    # MuJoCo deletes its textures from whichever context is current, which may be another camera's.
    if renderer._gl_context:
        renderer._gl_context.make_current()
    renderer.close()

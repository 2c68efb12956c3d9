import importlib.util
import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(not importlib.util.find_spec("mujoco"), reason="needs the mujoco extra")
def test_a_renderer_that_cannot_be_loaded_is_not_blamed_on_the_extra():
    code = "from oneiro.envs.suites.opengl import import_with_opengl; import_with_opengl('mujoco', 'mujoco')"
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"MUJOCO_GL": "vulkan"}, capture_output=True, text=True
    )
    assert "OneiroError: importing MuJoCo with MUJOCO_GL=vulkan" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("unset MUJOCO_GL")

import ctypes.util
import gc
import importlib.metadata
import os
from pathlib import Path

import pytest

# Compiled programs are shared between tests and their subprocesses, but kept out of the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "xdg")
# With no limit on its size, a write need not look through the whole cache, so even single operations are worth keeping.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(os.environ["XDG_CACHE_HOME"], "programs"))
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
# MuJoCo chooses how to draw when it is first imported, which a test may do before any adapter has.
os.environ.setdefault("MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "disable")
# Tests spend their time compiling, not computing.
_CHEAP = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later versions abort on this flag.
    _CHEAP.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(_CHEAP))


@pytest.fixture(autouse=True, scope="session")
def _jax_as_in_a_run():
    from oneiro.runs.machine import configure_jax

    configure_jax()
    gc.set_threshold(50_000)  # As in the command. A worker's heap grows to gigabytes.


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

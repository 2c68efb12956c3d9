"""Set JAX up for a run: its compilation cache, devices, precision and memory."""

import contextlib
import ctypes
import platform
from pathlib import Path
from typing import Literal

import jax
import numpy as np
import platformdirs
import psutil
from jax.sharding import Mesh

from oneiro.core.errors import OneiroError
from oneiro.numerics.sharding import AXIS

SMALL_BLOCK = 2**23
"""Working memory up to about this size is reused without being asked."""
_CACHE_BYTES = 2**30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure_jax() -> None:
    """Keep compiled programs between processes, unless the user has set JAX's cache up themselves."""
    # Handing each small program to another thread costs more than running it. This has no effect, and
    # does no harm, once JAX has started.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with contextlib.suppress(OSError):  # Without a writable home, every process compiles for itself.
        folder = platformdirs.user_cache_path("oneiro", ensure_exists=True)
        jax.config.update("jax_compilation_cache_dir", str(folder / "jax"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        # Every write looks through the whole cache, so single operations are kept out of it.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def keep_freed_memory() -> None:
    """Have glibc reuse blocks of up to 1 GB, for the rest of the process.

    XLA frees a program's working memory after every call. Left alone, glibc returns a large block to the kernel,
    and faulting its pages in again takes a quarter of a DreamerV3 update on a CPU.
    """
    if platform.libc_ver()[0] == "glibc" and jax.default_backend() == "cpu":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_M_MMAP_THRESHOLD, 2**30):  # Old versions refuse so high a threshold.
            mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def split_cpu(devices: int) -> None:
    """This has an effect only before any array exists."""
    if devices > 1:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", devices)


def make_mesh(devices: int) -> Mesh | None:
    """Return a mesh of this host's first devices."""
    if devices == 1:
        return None
    split_cpu(devices)
    if (found := jax.local_device_count()) < devices:
        fix = f"set JAX_NUM_CPU_DEVICES={devices} before Python starts, or " if jax.default_backend() == "cpu" else ""
        raise OneiroError(f"trainer.devices is {devices}, but JAX has {found}", f"{fix}use trainer.devices={found}")
    return Mesh(np.array(jax.local_devices()[:devices]), (AXIS,))


def best_precision() -> Literal["bfloat16", "float32"]:
    device = jax.local_devices()[0]
    has_bfloat16 = device.platform == "tpu" or float(getattr(device, "compute_capability", 0)) >= 8
    return "bfloat16" if has_bfloat16 else "float32"


def host_memory() -> int:
    """Return the machine's bytes of memory, or a container's share of them."""
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def device_memory() -> int:
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()

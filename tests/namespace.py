"""A network namespace with loopback alone, for programs that listen on every address or look outside ones up."""

import contextlib
import subprocess

_PREPARE = "ip link set lo up && hostname localhost && echo ready && exec cat"


@contextlib.contextmanager
def isolated():
    """Yield the words that run a command inside a new namespace, or None where none can be made.

    The command keeps its process id, so it can be signalled.
    """
    command = ["unshare", "--map-root-user", "--net", "--uts", "sh", "-c", _PREPARE]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        try:
            holder = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        except FileNotFoundError:
            holder = None
        if holder and holder.stdout.readline() == "ready\n":
            yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--uts", "--preserve-credentials"]
        else:
            yield None

"""A real Ray cluster of two nodes. Ray looks outside addresses up, so it only ever runs in a network namespace."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.sweeps.gated import ONEIRO, wait_for

ADDRESS = "http://127.0.0.1:8265"
_START = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--disable-usage-stats"]
_NODE = ["--node-ip-address=127.0.0.1", "--num-cpus=1", "--object-store-memory=80000000"]


class Nodes:
    def __init__(self, prefix, scratch):
        self._prefix, self._scratch, self.processes = prefix, scratch, []
        self._environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_memory_monitor_refresh_ms": "0",
            # On a busy machine, Ray's processes take longer to start than it expects.
            "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
            "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
            "RAY_agent_register_timeout_ms": "300000",
            "RAY_raylet_start_wait_time_s": "300",
        }

    def join(self, *words):
        self.add("--address=127.0.0.1:6379", f"--dashboard-agent-listen-port={52365 + len(self.processes)}", *words)

    def add(self, *words):
        log = Path(self._scratch, f"node-{len(self.processes)}.log")
        with log.open("w") as file:
            command = [*self._prefix, *_START, *_NODE, *words]
            node = subprocess.Popen(command, env=self._environment, cwd=self._scratch, stdout=file, stderr=file)
        self.processes.append(node)
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()

    def start(self, *words):
        """Start an `oneiro` command that addresses the cluster."""
        command = [*self._prefix, *ONEIRO, *words, "--ray", ADDRESS, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self._environment, text=True, **pipes)

    def ask(self, *words):
        with self.start(*words) as process:
            out, err = process.communicate(timeout=600)
        assert "Traceback" not in err, err
        return process.returncode, json.loads(out)


def kill_family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextlib.contextmanager
def two_nodes(prefix):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as scratch:
        nodes = Nodes(prefix, scratch)
        try:
            nodes.add("--head", "--port=6379", f"--temp-dir={scratch}")
            nodes.join()
            yield nodes
        finally:
            for node in reversed(nodes.processes):
                kill_family(node)

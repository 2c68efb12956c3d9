"""The `oneiro` command in a process of its own, which knows the toy algorithm and can signal itself."""

import os
import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]


def start(*arguments, signal=0, halfway_through="", **streams):
    """Start a command. It sends itself `signal` while it writes that file of its second checkpoint."""
    command = [sys.executable, "-m", "tests.runs.process", str(int(signal)), halfway_through, *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    environment = os.environ | {"PYTHONPATH": str(_ROOT), "TERM": "xterm", "COLUMNS": "120"}
    environment.pop("PYTHONUNBUFFERED", None)
    return subprocess.Popen(command, env=environment, text=True, **streams)


def finish(*arguments, **options):
    with start(*arguments, **options) as process:
        out, err = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def _signal_while_writing(signal, name):
    from oneiro.runs import checkpoints

    write, written = checkpoints.write_durably, []

    def write_in_halves(path, content):
        written.append(path.name)
        if path.name == name and written.count(name) == 2:
            write(path, content[: len(content) // 2])
            os.kill(os.getpid(), signal)
        write(path, content)

    checkpoints.write_durably = write_in_halves


if __name__ == "__main__":
    from oneiro.cli.app import main
    from tests.runs import toys

    _signal_while_writing(int(sys.argv.pop(1)), sys.argv.pop(1))
    with toys.registered():
        main()

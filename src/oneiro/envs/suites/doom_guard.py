"""The script that ViZDoom starts in place of its engine: `doom_guard.py FOLDER ENGINE ARGUMENT...`.

Left alone, the engine writes into the working folder, dies of the Ctrl-C that was meant to stop a run cleanly, and
waits for ever if its owner is killed. Removing FOLDER ends the engine, and the engine's end removes FOLDER.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path


def guard(folder: str, command: list[str]) -> int:
    owner = os.getppid()
    os.setsid()
    engine = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    def end_with_owner() -> None:
        while os.getppid() == owner and Path(folder).exists():
            time.sleep(0.5)
        engine.kill()

    threading.Thread(target=end_with_owner, daemon=True).start()
    status = engine.wait()
    for shared in Path("/dev/shm").glob(f"ViZDoom*{command[command.index('+viz_instance_id') + 1]}"):
        shared.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    return status


if __name__ == "__main__":
    sys.exit(guard(sys.argv[1], sys.argv[2:]))

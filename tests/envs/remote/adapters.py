"""An adapter that is sent to the other interpreter, as a user's own would be."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from oneiro.envs.remote.far.serving import InputError, box, discrete, scratch_folder


class Chatty:
    buttons = ("A", "B")

    def __init__(self, refuse=False):
        if refuse:
            raise InputError("no licence left\nbuy one")
        print("hello from Python")
        os.write(1, b"hello from C\n")
        assert not sys.stdin.read()

    def spaces(self):
        return [box(0, 255, (1,)), discrete(3)]

    def reset(self, seed, options):
        self.value = seed % 100
        return np.array([self.value], np.float32), {"options": options}

    def step(self, action):
        self.value += action
        return np.array([self.value], np.float32), np.float32(0.5), np.bool_(self.value > 100), False, {}

    def echo(self, value):
        return value

    def modules(self):
        return [name for name, module in sys.modules.items() if module]

    def start_helpers(self):
        """As Unity and Minecraft do: a program in a session of its own, which has a child too."""
        script = "sleep 600 & echo $!; wait"
        helper = subprocess.Popen(["sh", "-c", script], start_new_session=True, stdout=subprocess.PIPE)
        return [os.getpid(), os.getppid(), helper.pid, int(helper.stdout.readline())]

    def litter(self):
        Path(scratch_folder(), "game").touch()
        return scratch_folder()

    def fail(self, how):
        if how == "raise":
            raise RuntimeError("the gearbox broke")
        if how == "exit":
            os._exit(7)
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "hang":
            Path("stuck").touch()
            while True:
                ctypes.PyDLL(None).sleep(600)  # It keeps the interpreter's lock.
        return {1, 2}

    def close(self):
        Path("closed").touch()

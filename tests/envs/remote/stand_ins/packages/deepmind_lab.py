"""A stand-in for DeepMind Lab, with the signatures and refusals of its python/dmlab_module.c.

The first row of its picture tells what it was given, and a level lasts 40 frames.
"""

import json
import zlib

import numpy as np

INSTRUCTIONS = ["Pick the RED hat.", "Is the car blue?", "go " * 40]


class Lab:
    def __init__(self, level, observations, config=None, renderer="software", level_cache=None, temp_folder=None):
        if not isinstance(observations, list) or not all(isinstance(value, str) for value in config.values()):
            raise TypeError("bad argument type for built-in operation")
        if not level.startswith("contributed/dmlab30/"):
            raise RuntimeError("Failed to init environment")
        if level.endswith("_test") and config.get("allowHoldOutLevels") != "true":
            raise RuntimeError("Failed to init environment: a held-out level")
        with open("lab.json", "w") as file:  # noqa: PTH123
            json.dump({"level": level, **config}, file)
        self._names, self._shape = observations, (int(config["height"]), int(config["width"]), 3)
        self._frames = None
        print("DeepMind Lab talks on standard output", flush=True)

    def reset(self, episode=-1, seed=None):
        if not isinstance(seed, int) or not 0 <= seed < 2**31:
            raise ValueError("'seed' must be int or None")
        self._seed, self._frames, self._action = seed, 0, np.zeros(7, np.intc)
        return True

    def is_running(self):
        return self._frames is not None and self._frames < 40

    def step(self, action, num_steps=1):
        if not self.is_running():
            raise RuntimeError("Environment in wrong status to advance.")
        if action.shape != (7,) or action.dtype != np.intc:
            raise ValueError("action must have shape (7) and dtype np.intc")
        self._frames, self._action = self._frames + num_steps, action
        return float(num_steps * action[3])

    def observations(self):
        if not self.is_running():
            raise RuntimeError("Environment in wrong status for call to observations()")
        picture = np.full(self._shape, zlib.crc32(str(self._seed).encode()) % 256, np.uint8)
        picture[0, :8, 0] = [*(self._action + 100), self._frames]
        seen = {"RGB_INTERLEAVED": picture, "INSTR": INSTRUCTIONS[self._frames // 4 % 3]}
        return {name: seen[name] for name in self._names}

    def close(self):
        self._frames = None

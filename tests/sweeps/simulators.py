"""Environments for sweeps in real workers. This file is copied into the working folder, as a user's own code."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np


class Gate(gymnasium.Env):
    """Pays for naming the sign of its observation.

    While the file `gate` exists, the first process to make 600 steps in one lane writes its id there and waits.
    """

    observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, gate=None, crash=False):
        self.gate, self.crash, self.steps = gate and Path(gate), crash, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 5
        return self.look(), {}

    def step(self, action):
        if self.crash:
            os._exit(9)
        self.steps, self.left = self.steps + 1, self.left - 1
        if self.steps == 600 and self.gate and self.gate.exists() and not self.gate.read_text():
            self.gate.write_text(str(os.getpid()))
            while self.gate.exists():
                time.sleep(0.02)
        reward = float(action == (self.seen[0] > 0))
        return self.look(), reward, self.left == 0, False, {}

    def look(self):
        self.seen = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.seen

"""A stand-in for a Unity scene with two agents, 7 and 9, which decide in turn. Its build's name gives its actions.

Agent 7 observes [a draw from the seed, its steps, the parameter `gravity`, the sum of its action] and is paid that
sum, plus 0.5 for its group. A sum of 2 or more ends its episode, and its fourth step is its last.
"""

import os
import random
import signal
import time
from pathlib import Path

import numpy as np

BEHAVIOUR = "Ball?team=0"
ACTIONS = {"Levers": (2, ()), "Camera": (0, (3,)), "Branches": (0, (2, 3)), "Mixed": (1, (3,))}


def fault():
    return Path("fault").read_text() if Path("fault").exists() else None


class Scene:
    def __init__(self, build, seed):
        self.name = Path(build).stem
        self.continuous, self.branches = ACTIONS[self.name]
        self.random, self.gravity = random.Random(seed), 0.0

    def reset(self):
        self.start, self.steps, self.total, self.turn = self.random.random(), 0, 0.0, 7
        return [self.row(7), self.row(9)]

    def step(self, actions):
        """Take the action of each agent that was deciding, by id, and return rows for those that now are."""
        if fault() == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault() == "hang":
            time.sleep(600)
        if 7 in actions:
            self.steps, self.total = self.steps + 1, float(sum(actions[7]))
            return [self.row(9)]
        paid = dict(self.row(7), reward=self.total, group_reward=0.5)
        if self.total < 2 and self.steps < 4:
            return [paid]
        return [dict(paid, done=True, max_step_reached=self.total < 2), self.reset()[0]]

    def row(self, agent):
        obs = {"state": np.array([self.start, self.steps, self.gravity, self.total] if agent == 7 else [-1] * 4)}
        if self.name == "Camera":
            obs["CameraSensor"] = np.ones((3, 8, 12)) * np.reshape([1, 0.2, 0], (3, 1, 1))
        mask = [index == 1 and self.steps == 1 for index in range(sum(self.branches))]
        flags = {"done": False, "max_step_reached": False}
        return {"id": agent, "obs": obs, "reward": 0.0, "group_reward": 0.0, "action_mask": mask, **flags}

"""A corridor to lay tasks over. Worker processes import this module, so it does not import JAX."""

import gymnasium
import numpy as np
from gymnasium import spaces

from oneiro.core.settings import build, refuse
from oneiro.envs.tasks.settings import Task

CORRIDOR = "tests.envs.tasks.toys:Corridor"
LIMIT = 8
STARTS = {None: 0, "near": 2, "far": -1}

WALK = {
    "signals": {"x": {"obs": "obs", "index": 0}, "coins": {"info": "coins"}},
    "events": {
        "arrived": {"signal": "x", "equals": 3},
        "fell_off": {"signal": "x", "below": -1},
        "idle": {"unchanged": "x", "held": 3},
        "paid": {"rose": "coins"},
    },
    "success": "arrived",
    "failure": "fell_off",
    "timeout": "idle",
    "rewards": {
        "env": {"clip": 1},
        "progress": {"change": "x", "scale": 0.5},
        "prize": {"when": "success", "scale": 8},
    },
    "actions": [2, 1, 0],
    "inputs": ["coins", "steps"],
}


def task(**values):
    built = build(Task, values)
    refuse(built.mistakes(), "task.", {})
    return built


class Corridor(gymnasium.Env):
    """Go left, stay or go right. Each step to the right gives a coin and pays 10. Time runs out after 8 steps."""

    observation_space = spaces.Box(-99, 99, (2,))
    action_space = spaces.Discrete(3)
    states = ("near", "far", "unbuilt")

    def __init__(self, stride=1):
        self.stride = stride

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.coins, self.steps = STARTS[(options or {}).get("state")], 0, 0
        return self.see(), {"coins": 0}

    def step(self, action):
        assert self.steps < LIMIT, "stepped past the end"
        move = int(action) - 1
        self.x, self.coins, self.steps = self.x + move * self.stride, self.coins + (move > 0), self.steps + 1
        return self.see(), 10.0 * (move > 0), False, self.steps == LIMIT, {"coins": self.coins}

    def see(self):
        return np.array([self.x, self.stride], np.float32)

    def get_action_meanings(self):
        return ["LEFT", "NOOP", "RIGHT"]

    def get_ram(self):
        return np.array([self.coins, 0x12, 0x34, 0xFF, 7], np.uint8)

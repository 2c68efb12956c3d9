"""Small environments with known behaviour. Worker processes import this module, so it does not import JAX."""

import ctypes
import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple


class Counter(gymnasium.Env):
    """Observes [seed % 1000, steps, sum of actions] and pays the step's number.

    It terminates after 2 + seed % 4 steps, and is truncated instead where the seed is a multiple of 3.
    """

    observation_space = Box(0, np.inf, (3,))
    action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed = int(self.np_random.integers(1000)) if seed is None else seed
        self.steps = self.total = 0
        return self.observe(), self.info()

    def step(self, action):
        assert self.steps < self.length(), "stepped past the end"
        self.steps += 1
        self.total += int(action)
        over, cut = self.steps == self.length(), self.seed % 3 == 0
        return self.observe(), float(self.steps), over and not cut, over and cut, self.info()

    def length(self):
        return 2 + self.seed % 4

    def observe(self):
        return np.array([self.seed % 1000, self.steps, self.total], np.float32)

    def info(self):
        return {}


class Endless(Counter):
    def length(self):
        return 10**9


class Untidy(Counter):
    """A `Counter` that reuses one float64 array, pays in arrays and gives NumPy flags."""

    def __init__(self):
        self.array = np.zeros(3)

    def observe(self):
        self.array[:] = super().observe()
        return self.array

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, np.array([reward]), np.bool_(terminated), int(truncated), info


class Listing(Counter):
    def observe(self):
        return [int(x) for x in super().observe()]


class Strict(Counter):
    """Allows one action at a time, refuses the others, and allows none once it is over."""

    def legal(self):
        return (self.seed + self.steps) % 3

    def info(self):
        return {"action_mask": ((np.arange(3) == self.legal()) & (self.steps < self.length())).astype(np.int8)}

    def step(self, action):
        assert action == self.legal(), "illegal move"
        return super().step(action)


class Faulty(Endless):
    """Goes wrong at step 3 of the episode with seed 12."""

    def __init__(self, fault):
        self.fault = fault

    def due(self):
        return (self.seed, self.steps) == (12, 3)

    def info(self):
        return {"action_mask": np.full(3, not (self.due() and self.fault == "mask"))}

    def step(self, action):
        obs, reward, *rest = super().step(action)
        match self.fault if self.due() else None:
            case "nan obs" | "inf obs":
                obs[1] = float(self.fault[:3])
            case "nan reward" | "inf reward":
                reward = float(self.fault[:3])
            case "huge reward":
                reward = 1e300
            case "raise":
                raise RuntimeError("the gearbox broke")
            case "exit":
                os._exit(7)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(60)
        return obs, reward, *rest


class Traced(Faulty):
    """Leaves its process id in `folder`. Its fault can also be to get stuck in C code that holds the GIL."""

    def __init__(self, folder, fault=None):
        super().__init__(fault)
        self.folder = Path(folder)
        (self.folder / f"{os.getpid()}.pid").touch()

    def step(self, action):
        if self.fault == "stuck" and self.seed == 12:
            (self.folder / "stuck").touch()
            ctypes.PyDLL(None).sleep(60)
        return super().step(action)


class Shows(gymnasium.Env):
    """Always observes `value`, and keeps the actions that it is given."""

    def __init__(self, observation_space, value, action_space=None):
        self.observation_space, self.action_space = observation_space, action_space or Discrete(2)
        self.value, self.actions = value, []

    def reset(self, *, seed=None, options=None):
        return self.value, {}

    def step(self, action):
        self.actions.append(action)
        return self.value, 0.0, False, False, {}


class KitchenSink(gymnasium.Env):
    """Every kind of space at once. It refuses actions outside its space, and its reward depends on every part."""

    def __init__(self):
        self.observation_space = Dict(
            camera=Box(0, 1, (3, 16, 24)),
            dial=Discrete(3, start=-1),
            inner=Dict(grid=MultiDiscrete([[2, 3], [4, 5]]), pair=Tuple((MultiBinary(3), Box(-9, 9, (2, 2), float)))),
            scalar=Box(-1, 1, ()),
        )
        self.action_space = Dict(
            free=Box(-np.inf, np.inf, (2,)),
            gear=Discrete(3, start=-1),
            lopsided=Box(np.array([[0.0, -5], [10, 0.1]]), np.array([[1, 0], [np.inf, 0.3]]), dtype=np.float64),
            more=Tuple((MultiBinary((2, 2)), MultiDiscrete([[2, 3], [4, 5]], np.int16, start=[[1, 0], [-2, 7]]))),
            whole=Box(-3, 4, (2,), np.int8),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert is_exactly_in(self.action_space, action), action
        self.steps += 1
        reward = np.cos(gymnasium.spaces.flatten(self.action_space, action).cumsum()).mean()
        return self.observation_space.sample(), reward, self.steps == 9, False, {}


def is_exactly_in(space, value):
    """Whether `value` lies in `space` with the very dtypes that it declares."""
    if isinstance(space, Dict):
        return list(value) == list(space) and all(is_exactly_in(space[key], value[key]) for key in space)
    if isinstance(space, Tuple):
        return isinstance(value, tuple) and all(map(is_exactly_in, space, value))
    return value.dtype == space.dtype and space.contains(value)

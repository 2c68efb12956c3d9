"""BSuite beside its own API, and the cost of running a simulator in another process.

DMLab, Minecraft and Unity need outside builds, so a stand-in that computes for 2 ms and gives a 64 × 64 picture takes
their place. BSuite's bare episodes are not seeded, as the adapter's must be.
"""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from oneiro.core.registry import SUITES
from oneiro.envs.remote.env import RemoteEnv
from oneiro.envs.remote.far.serving import box, discrete

Work = Callable[[], int]


class Busy:
    def spaces(self) -> list[dict[str, Any]]:
        return [box(0, 255, (64, 64, 3), "uint8"), discrete(2)]

    def reset(self, seed: int, options: Any = None) -> tuple[np.ndarray, dict]:
        return np.zeros((64, 64, 3), np.uint8), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        until = time.process_time() + 0.002
        while time.process_time() < until:
            pass
        return np.zeros((64, 64, 3), np.uint8), 0.0, False, False, {}

    def close(self) -> None:
        pass


def playing(env: Any, actions: list[int]) -> Work:
    seeds = itertools.count()

    def work() -> int:
        env.reset(seed=next(seeds))
        for action in actions:
            if env.step(action)[2]:
                env.reset(seed=next(seeds))
        return len(actions)

    return work


def another_process() -> tuple[Work, Work]:
    return playing(Busy(), [0] * 150), playing(RemoteEnv("adapters.remote:Busy"), [0] * 150)


def behaviour_suite(name: str, steps: int) -> tuple[Work, Work]:
    import bsuite

    original, env = bsuite.load_from_id(name), SUITES["bsuite"].make(name)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def bare() -> int:
        original.reset()
        for action in actions:
            if original.step(action).last():
                original.reset()
        return steps

    return bare, playing(env, actions)


CASES = {
    **{
        f"bsuite:{name}": functools.partial(behaviour_suite, name, steps)
        for name, steps in [("catch/0", 20_000), ("cartpole/0", 15_000), ("deep_sea/10", 20_000), ("bandit/0", 40_000)]
    },
    "a 2 ms stand-in in another process": another_process,
}

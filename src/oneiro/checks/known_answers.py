"""Tiny Gymnasium environments whose best actions and values follow from arithmetic."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

Reset = tuple[Any, dict[str, Any]]
Transition = tuple[Any, float, bool, bool, dict[str, Any]]


class PaysOneForever(gymnasium.Env):
    """One state that pays 1 a step and is cut after five. At discount 0.9 it is worth 10."""

    observation_space = Box(-1, 1, (1,))
    action_space: Discrete = Discrete(2)
    OBSERVATION = np.zeros(1, np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Reset:
        self._steps = 0
        return self.OBSERVATION, {}

    def step(self, action: Any) -> Transition:
        self._steps += 1
        return self.OBSERVATION, 1.0, False, self._steps == 5, {}


class LateReward(gymnasium.Env):
    """Repeat the first observation as your first action, and two steps later be paid 100.

    States 0 and 1 are the cues, 2 and 3 the way to the reward, 4 and 5 the way to nothing. The final
    observation is state 3 again, so bootstrapping past the end would inflate its value.
    """

    observation_space: Discrete = Discrete(6)
    action_space: Discrete = Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Reset:
        super().reset(seed=seed)
        self._state = int(self.np_random.integers(2))
        return self._state, {}

    def step(self, action: Any) -> Transition:
        if self._state in (3, 5):
            return 3, 100.0 * (self._state == 3), True, False, {}
        self._state = self._state + 1 if self._state > 1 else 2 if action == self._state else 4
        return self._state, 0.0, False, False, {}


class Aim(gymnasium.Env):
    """One step, paid for an action near the observed target. The bounds are far from -1 and 1."""

    observation_space = Box(12, 18, (1,))
    action_space = Box(10, 20, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Reset:
        super().reset(seed=seed)
        self._target = self.np_random.uniform(12, 18, 1).astype(np.float32)
        return self._target, {}

    def step(self, action: Any) -> Transition:
        return self._target, -float(abs(action - self._target)[0]), True, False, {}

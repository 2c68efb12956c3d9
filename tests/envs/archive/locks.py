"""Corridors that are hard to cross at random. Workers import this, so it keeps clear of JAX."""

import gymnasium
from gymnasium.spaces import Discrete


class Lock(gymnasium.Env):
    """From square n, action n % 3 leads on and any other back to 0. Square 3 pays 1 once, and the last one 10.

    With probability `slip`, a step does nothing.
    """

    action_space = Discrete(3)

    def __init__(self, length=12, slip=0.0):
        self.length, self.slip, self.observation_space = length, slip, Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.square = self.coins = 0
        return 0, self.info()

    def step(self, action):
        if self.np_random.random() >= self.slip:
            self.square = self.square + 1 if action == self.square % 3 else 0
        coin, done = self.square == 3 and not self.coins, self.square == self.length
        self.coins += coin
        return self.square, 1.0 * coin + 10.0 * done, done, False, self.info()

    def info(self):
        return {"square": self.square}


class SavedLock(Lock):
    def snapshot(self):
        return bytes([self.square, self.coins])

    def restore(self, snapshot):
        self.square, self.coins = snapshot

"""A ring beside plain lists of all that it was given."""

import functools
import itertools

import jax
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from oneiro.core.replay import ReplayPlan
from oneiro.core.step import Step
from oneiro.data.allocation import columns, host_ring, on_device
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings

SPACE = Dict(picture=Box(0, 255, (16, 16, 3), np.uint8), place=Box(-9, 9, (2,)), side=Discrete(3))


def lane_rows(codec, lane, lengths):
    """Yield one lane's rows. Episodes have `lengths` rows in turn, and one of negative length is abandoned."""
    random, obs = np.random.default_rng(lane), None
    for episode, length in enumerate(itertools.cycle(lengths)):
        for elapsed in range(abs(length)):
            frame = {
                "picture": random.integers(0, 256, (1, 16, 16, 3), np.uint8),
                "place": random.random((1, 2), np.float32),
                "side": random.integers(0, 3, 1, np.int32),
            }
            first, last = np.array([elapsed == 0]), np.array([elapsed == length - 1])
            obs, reward = codec.stack(obs, frame, first), random.random(1, np.float32)
            extras = {"seed": np.int32([episode]), "elapsed": np.int32([elapsed]), "score": reward}
            extras["action_mask"] = frame["side"][:, None] != np.arange(3)
            yield Step(obs, {"action": frame["side"]}, reward, first, last, last & bool(episode % 2), extras)


def label(lane, time):
    """Return the carry that a row is first stored with."""
    return np.float32(1000 * lane + time)


def stacked(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def assert_same(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(np.asarray(a), np.asarray(b), strict=True), found, expected)


def _calling(ring, name, arrays, options):
    result = getattr(ring, name)(*arrays, **dict(options))
    return ring, result


_compiled = jax.jit(_calling, static_argnums=(1, 3), donate_argnums=0)


@functools.cache
def _codec(frames):
    return Codec(SPACE, Discrete(3), EnvSettings(frame_stack=frames))


class Stream:
    def __init__(
        self,
        home="host",
        *,
        depth=8,
        window=3,
        lanes=2,
        frames=1,
        lengths=(5, 4),
        within=False,
        prioritised=False,
        **spill,
    ):
        codec = _codec(frames)
        self.window, self.lanes, self.depth, self.frames, self.within = window, lanes, depth, frames, within
        # Lanes go through the lengths in different orders, so that their episodes end at different times.
        self._lanes = [lane_rows(codec, lane, np.roll(lengths, lane)) for lane in range(lanes)]
        self.rows, self.carries = [], []
        plan = ReplayPlan(depth * lanes, window, within, keeps_carry=True, prioritised=prioritised)
        step = jax.tree.map(lambda x: x.repeat(lanes, 0), next(lane_rows(codec, 0, lengths)))
        tables = columns(plan, codec.spec, step, np.zeros(lanes, np.float32))
        self.empty = functools.partial(host_ring, plan, codec.spec, lanes, tables, **spill)
        self.ring = on_device(self.empty()) if home == "device" else self.empty()

    def call(self, name, *arrays, **options):
        call = _calling if self.ring.xp is np else _compiled
        self.ring, result = call(self.ring, name, arrays, tuple(options.items()))
        return jax.tree.map(np.asarray, result)

    def add(self, length, times=1):
        for _ in range(times):
            for _ in range(length):
                self.carries.append(label(np.arange(self.lanes), len(self.rows)))
                self.rows.append(jax.tree.map(lambda *x: np.concatenate(x), *map(next, self._lanes)))
            self.call("add", stacked(self.rows[-length:]), np.stack(self.carries[-length:]))
        return self

    def sample(self, seed=0, batch=400, *, newest_first=False):
        return self.call("sample", np.uint32([0, seed]), batch=batch, newest_first=newest_first)

    def refresh(self, windows, carry):
        self.call("refresh", windows, carry)
        for (lane, start), values in zip(places(windows), carry, strict=True):
            for time, value in enumerate(values, start + 1):
                self.carries[time][lane] = value

    def starts(self):
        """Return every (lane, time) at which a window of whole observations can still begin."""
        lost = len(self.rows) - self.depth
        times = range(lost + self.frames - 1 if lost > 0 else 0, len(self.rows) - self.window + 1)
        return set(itertools.product(range(self.lanes), times))

    def check(self, windows):
        """Assert that these windows hold exactly what was given."""
        assert set(places(windows)) <= self.starts()
        history = stacked(self.rows)
        history.last[:-1] |= history.first[1:]
        times, lane = windows.start[:, None] + np.arange(self.window), windows.lane[:, None]
        expected = jax.tree.map(lambda x: x[times, lane], history)
        if self.within:
            expected.extras["padding"] = expected.extras["seed"] != expected.extras["seed"][:, :1]
        assert_same(windows.rows, expected)
        assert_same(windows.carry, np.stack(self.carries)[windows.start, windows.lane])


def places(windows):
    return list(zip(windows.lane.tolist(), windows.start.tolist(), strict=True))

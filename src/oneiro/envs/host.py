"""A batch of simulators stepped from Python, reporting `Step`s."""

from collections import deque
from collections.abc import Callable

import numpy as np

from oneiro.core.errors import TrainingError
from oneiro.core.step import Action, Step
from oneiro.envs.backend import IDLE, STEP, Backend
from oneiro.envs.faults import BAD_ACTION, DIVERGED_FIX, NO_ACTION, NO_ACTION_FIX, LaneError, lane_failure
from oneiro.envs.masks import allows, is_stuck
from oneiro.envs.seeds import next_seeds

LONGEST_REPLAY = 100_000
"""Actions kept for `restore`. A longer episode cannot be returned to."""


class HostEnv:
    """Owns episode boundaries, seeds and frame stacks, so every backend gives the same rows."""

    current: Step
    watch: Callable[[Step], None] | None = None
    """Sees each row in which `step` ends an episode."""
    lanes_of_run: int | None = None
    """Set where other hosts step further lanes, which take their turns through the seeds too."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.codec = backend.codec
        self.lanes = backend.lanes
        self._actions: deque[Action] = deque(maxlen=LONGEST_REPLAY)
        self._once = False
        self._step_all = [STEP] * self.lanes
        self._nowhere = np.zeros(self.lanes, bool)

    def reset(self, seeds: np.ndarray, *, once: bool = False) -> Step:
        """Start an episode in every lane. With `once`, a lane then stays at its episode's last row."""
        self._once = once
        self._clear(seeds)
        return self._advance_mixed(seeds, self.codec.spec.zero_action(self.lanes))

    def step(self, action: Action, resting: np.ndarray | None = None) -> Step:
        """Step or restart each lane, except those that are `resting`."""
        step = self._step(action, resting)
        if self.watch and np.count_nonzero(step.last):
            self.watch(step)
        return step

    def _step(self, action: Action, resting: np.ndarray | None) -> Step:
        before = self.current
        self._actions.append(action)
        if resting is None and not np.count_nonzero(before.last):
            extras = before.extras
            return self._advance(self._step_all, action, extras["seed"], extras["elapsed"] + 1, extras["score"])
        after_last = IDLE if self._once else next_seeds(before.extras["seed"], self.lanes_of_run)
        commands = np.where(before.last, after_last, STEP)
        step = self._advance_mixed(commands if resting is None else np.where(resting, IDLE, commands), action)
        for _ in range(len(self._actions) - step.extras["elapsed"].max()):
            self._actions.popleft()
        return step

    def save(self) -> dict[str, np.ndarray]:
        """Return what `restore` needs: each lane's seed, its actions so far, and where they led."""
        arrays = self._position()
        for key, zeros in self.codec.spec.zero_action(self.lanes).items():
            rows = np.array([action[key] for action in self._actions], zeros.dtype)
            arrays[f"actions/{key}"] = rows.reshape(-1, *zeros.shape)
        return arrays

    def restore(self, saved: dict[str, np.ndarray]) -> bool:
        """Repeat the saved episodes. If they lead elsewhere, start new ones and return False."""
        seeds, elapsed = saved["seed"], saved["elapsed"]
        actions = {field.key: saved[f"actions/{field.key}"] for field in self.codec.spec.action}
        if self._replay(seeds, elapsed, actions):
            position = self._position()
            if all(np.array_equal(value, saved.get(key, ())) for key, value in position.items()):
                return True
        self.reset(next_seeds(seeds, self.lanes_of_run))
        return False

    def close(self) -> None:
        self.backend.close()

    def _replay(self, seeds: np.ndarray, elapsed: np.ndarray, actions: Action) -> bool:
        longest = int(elapsed.max())
        if any(len(rows) < longest for rows in actions.values()):
            return False
        self.reset(seeds)
        # Every lane must arrive on the same row, so those with shorter episodes start later.
        for remaining in range(longest - 1, -1, -1):
            commands = np.select([elapsed > remaining, elapsed == remaining], [STEP, seeds], IDLE)
            action = {key: rows[-remaining - 1] for key, rows in actions.items()}
            if (self._cannot_take(action) & (commands == STEP)).any():
                return False
            self._actions.append(action)
            self._advance_mixed(commands, action)
        return True

    def _cannot_take(self, action: Action) -> np.ndarray:
        """Return the lanes whose episode has ended or whose mask forbids `action`."""
        if (mask := self.current.extras.get("action_mask")) is None:
            return self.current.last
        return self.current.last | ~allows(mask, action, self.codec.spec.action)

    def _position(self) -> dict[str, np.ndarray]:
        step = self.current
        obs = {f"obs/{key}": value for key, value in step.obs.items()}
        return obs | step.extras | {"last": step.last, "terminal": step.terminal}

    def _clear(self, seeds: np.ndarray) -> None:
        self._actions.clear()
        zeros = np.zeros(self.lanes)
        extras = {"seed": seeds, "elapsed": zeros.astype(np.int32), "score": zeros}
        self.current = Step({}, {}, zeros, self._nowhere, self._nowhere, self._nowhere, extras)

    def _advance_mixed(self, commands: np.ndarray, action: Action) -> Step:
        before = self.current
        first, stepping, idle = commands >= 0, commands == STEP, commands == IDLE
        seeds = np.where(first, commands, before.extras["seed"]).astype(np.int32)
        elapsed = np.where(first, 0, before.extras["elapsed"] + stepping)
        score = np.where(first, 0, before.extras["score"])
        step = self._advance(commands.tolist(), action, seeds, elapsed, score, first)
        taken = {key: value * stepping.reshape(-1, *[1] * (value.ndim - 1)) for key, value in action.items()}
        last, terminal = step.last | (idle & before.last), step.terminal | (idle & before.terminal)
        self.current = Step(step.obs, taken, step.reward, first, last, terminal, step.extras)
        return self.current

    def _advance(
        self,
        commands: list[int],
        action: Action,
        seeds: np.ndarray,
        elapsed: np.ndarray,
        score: np.ndarray,
        first: np.ndarray | None = None,
    ) -> Step:
        first = self._nowhere if first is None else first
        try:
            frame, reward, terminal, last, mask, added = self.backend.advance(commands, action)
        except LaneError as error:
            if not all(np.isfinite(value).all() for value in action.values()):
                raise TrainingError(f"the environment {BAD_ACTION}", DIVERGED_FIX) from None
            if (lane := error.lane) is None:
                raise TrainingError(f"the vector environment {error.problem}", error.fix) from error.__cause__
            raise lane_failure(lane, elapsed[lane], seeds[lane], error.problem, error.fix) from error.__cause__
        extras = {"seed": seeds, "elapsed": elapsed, "score": score + reward}
        if added:
            extras.update(added)
        if mask is None and self.codec.observed_mask.keys:
            mask = self.codec.observed_mask(frame, last | np.equal(commands, IDLE))
            for lane in np.flatnonzero(is_stuck(mask, self.codec.spec.action))[:1]:
                raise lane_failure(lane, elapsed[lane], seeds[lane], NO_ACTION, NO_ACTION_FIX)
        if mask is not None:
            extras["action_mask"] = mask
        obs = self.codec.stack(self.current.obs or None, frame, first)
        self.current = Step(obs, action, reward.astype(np.float32), first, last, terminal, extras)
        return self.current

"""A user's own vector environment, under any of Gymnasium's three autoreset modes."""

import multiprocessing
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from oneiro.core.errors import OneiroError, TrainingError, describe
from oneiro.core.spaces import cast
from oneiro.core.step import Action
from oneiro.envs.backend import STEP, Outcome, checked_outcome
from oneiro.envs.codec import Codec
from oneiro.envs.faults import HUNG_FIX, LaneError
from oneiro.envs.settings import EnvSettings


class VectorLanes:
    """A `Backend`.

    A vector environment steps all its lanes or none. A lane that is due a reset therefore takes one
    step that nobody sees, and is then reset alone with its episode's seed.
    """

    def __init__(self, env: VectorEnv, settings: EnvSettings) -> None:
        if settings.time_limit or settings.action_repeat > 1 or settings.pixels:
            raise OneiroError(
                "env.time_limit, env.action_repeat and env.pixels cannot reach inside a vector environment",
                "wrap its sub-environments yourself, or give a callable that makes one environment",
            )
        self._env = env
        self.lanes = env.num_envs
        self.codec = Codec(env.single_observation_space, env.single_action_space, settings)
        # Vector environments can share one metadata dict, so their own attribute is asked first.
        stated = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(stated or AutoresetMode.NEXT_STEP)
        self._timeout = settings.worker_timeout
        if isinstance(env.unwrapped, AsyncVectorEnv):
            _limit_waiting(env.unwrapped, self._timeout)
        try:
            self._seeds_lanes = _seeds_single_lanes(env)
        except Exception as error:
            self._kill_processes()
            raise TrainingError(f"resetting the vector environment raised {describe(error)}") from error
        if self._mode == AutoresetMode.SAME_STEP and not self._seeds_lanes:
            raise OneiroError(
                "this vector environment resets within a step and cannot reset one lane alone",
                "create it with autoreset_mode=NEXT_STEP, or give a callable that makes one environment",
            )
        self.resets_lanes = self._seeds_lanes or self._mode == AutoresetMode.DISABLED
        """Whether a lane can be restarted before the vector environment has ended its episode."""
        self._wants_mask = settings.action_mask
        self._raw: dict[str, np.ndarray] = {}
        self._mask: np.ndarray | None = None
        self._ended = np.zeros(self.lanes, bool)

    def advance(self, commands: list[int], action: Action) -> Outcome:
        order = np.array(commands)
        stepping, resetting = order == STEP, order >= 0
        reward, terminal, last = np.zeros(self.lanes), np.zeros(self.lanes, bool), np.zeros(self.lanes, bool)
        try:
            if stepping.any() or self._ended.any():
                reward, terminal, last = self._step(action, stepping)
            if resetting.any():
                self._reset(order, resetting)
        except OneiroError:
            raise
        except multiprocessing.TimeoutError:
            self._kill_processes()
            raise LaneError(None, f"hung: it gave no answer in {self._timeout:g} s", HUNG_FIX) from None
        except Exception as error:
            self._kill_processes()
            died = isinstance(error, EOFError | ConnectionError) and isinstance(self._env.unwrapped, AsyncVectorEnv)
            raise LaneError(None, f"{'lost a process, and ' if died else ''}raised {describe(error)}") from error
        mask = None if self._mask is None else self._mask | ~(stepping | resetting)[:, None]
        terminal, last = terminal & stepping, last & stepping
        if mask is not None and self._mode == AutoresetMode.SAME_STEP and last.any():
            mask[last] = self._final_mask[last]  # The environment has already moved on to the next episode's.
        reward = np.where(stepping, reward, 0)
        return checked_outcome(self.codec, self._raw, reward, terminal, last, mask)

    def close(self) -> None:
        self._env.close()

    def _kill_processes(self) -> None:
        """After a failure, `AsyncVectorEnv.close` would wait for ever for answers that it has already read."""
        if isinstance(env := self._env.unwrapped, AsyncVectorEnv):
            for process in env.processes:
                process.kill()
                process.join()
            env.closed = True

    def _step(self, action: Action, stepping: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._mode == AutoresetMode.DISABLED and self._ended.any():
            self._keep(*self._env.reset(options={"reset_mask": self._ended.copy()}), self._ended)
        if self._mask is not None:
            # The step that nobody sees must still be legal.
            action = {key: np.where(stepping, value, self._mask.argmax(1)) for key, value in action.items()}
        obs, reward, terminated, truncated, info = self._env.step(
            self.codec.actions.unflatten(self.codec.write(action).__getitem__)
        )
        terminal = np.array(terminated, bool)
        self._ended = terminal | np.array(truncated, bool)
        self._keep(obs, info, np.ones(self.lanes, bool))
        if self._mode == AutoresetMode.SAME_STEP:
            for lane in np.flatnonzero(self._ended):
                for key, value in self.codec.observations.flatten(info["final_obs"][lane]).items():
                    self._raw[key][lane] = value
            if self._mask is not None:
                self._final_mask = np.asarray(info.get("final_info", {}).get("action_mask", 0 * self._mask), bool)
        return np.array(reward, np.float64), terminal, self._ended.copy()

    def _reset(self, seeds: np.ndarray, lanes: np.ndarray) -> None:
        everything = lanes.all() or not self._raw
        if self._seeds_lanes:
            each: Any = [int(seed) if seed >= 0 else None for seed in seeds]
            obs, info = self._env.reset(seed=each, options=None if everything else {"reset_mask": lanes})
        elif everything:
            obs, info = self._env.reset(seed=int(seeds[lanes][0]))
        elif self._mode == AutoresetMode.DISABLED:
            obs, info = self._env.reset(options={"reset_mask": lanes})
        else:
            return  # The step has just reset these lanes, from the environment's own random stream.
        if not self._raw and self._wants_mask and "action_mask" in info:
            self._mask = np.ones((self.lanes, self.codec.mask_size()), bool)
        self._keep(obs, info, lanes | everything)
        self._ended = self._ended & ~lanes

    def _keep(self, obs: Any, info: dict[str, Any], lanes: np.ndarray) -> None:
        for key, value in self.codec.observations.flatten(obs).items():
            rows = cast(key, value, self.codec.observations.leaves[key].dtype).copy()
            self._raw.setdefault(key, rows)[lanes] = rows[lanes]
        if self._mask is not None:
            self._mask[lanes] = True
            for lane in np.flatnonzero(lanes & info.get("_action_mask", "action_mask" in info)):
                self._mask[lane] = info["action_mask"][lane]


def _limit_waiting(env: Any, seconds: float) -> None:
    """Give an `AsyncVectorEnv` a timeout. Its `step` and `reset` take none, and may be under wrappers."""
    step_wait, reset_wait = env.step_wait, env.reset_wait
    env.step_wait = lambda timeout=None: step_wait(seconds if timeout is None else timeout)
    env.reset_wait = lambda timeout=None: reset_wait(seconds if timeout is None else timeout)


def _seeds_single_lanes(env: VectorEnv) -> bool:
    """Only Gymnasium's own two classes take a seed for each lane, and some wrappers forbid even them."""
    if not isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
        return False
    env.reset(seed=0)
    try:
        env.reset(options={"reset_mask": np.arange(env.num_envs) == 0})
    except (AssertionError, ValueError):
        return False
    return True

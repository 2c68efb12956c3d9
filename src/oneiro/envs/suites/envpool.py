"""The `envpool:` suite: EnvPool (Weng et al., 2022), whose threads step a whole batch in one call."""

import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from oneiro.core.errors import OneiroError
from oneiro.core.extras import import_extra
from oneiro.core.settings import Count, Whole
from oneiro.envs.suites.overrides import checked

_NOT_SETTINGS = (
    *("num_envs", "batch_size", "seed", "env_seed", "max_num_players", "gym_reset_return_info", "base_path"),
    *("task", "task_name", "env_name"),  # The id decides these.
)
# EnvPool does not check these. A negative number of threads, for one, aborts the process.
_BOUNDED: dict[str, Any] = {
    **dict.fromkeys(("max_episode_steps", "frame_skip", "stack_num", "img_height", "img_width"), Count),
    **dict.fromkeys(("num_threads", "num_levels"), Whole),
}


class Pool(VectorEnv):
    """EnvPool takes seeds only when a pool is built, so a reset with a seed builds a new one."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, task: str, lanes: int, changes: dict[str, Any]) -> None:
        self._envpool = import_extra("envpool", "envpool")
        try:
            defaults = self._envpool.make_spec(task).config._asdict()
        except ImportError as error:
            fix = "install Qt 5 (apt-get install libqt5gui5)" if "Qt" in str(error) else ""
            raise OneiroError(f"EnvPool cannot load {task}: {error.__cause__ or error}", fix) from None
        if defaults["max_num_players"] > 1:
            raise OneiroError(f"envpool:{task} has several players", "choose a task for one player")
        # Nothing would watch over that engine's process, and a run's settings could name any program in its place.
        if "vzd_path" in defaults:
            raise OneiroError(
                f"envpool:{task} is a ViZDoom scenario", "use the doom: suite; see `oneiro list envs doom`"
            )
        # ProcGen would play on regardless, and EnvPool would then take its deaths for timeouts, or the reverse.
        if "num_levels" in defaults and "max_episode_steps" in changes:
            raise OneiroError("a ProcGen game keeps its own max_episode_steps", "to shorten it, set env.time_limit")
        # A mapping here is a table of the user's, and no section of settings.
        known = {name: None if isinstance(value, dict) else value for name, value in defaults.items()}
        allowed = checked(
            changes, {name: value for name, value in known.items() if name not in _NOT_SETTINGS}, **_BOUNDED
        )
        self._task, self._changes, self.num_envs = task, {name: allowed[name] for name in changes}, lanes
        spec = self._envpool.make_spec(task, **self._changes)
        with warnings.catch_warnings(action="ignore"):  # Of EnvPool's bounds, which are float64.
            self.single_observation_space = _mended(spec.gymnasium_observation_space)
            self.single_action_space = spec.gymnasium_action_space
        self.observation_space = batch_space(self.single_observation_space, lanes)
        self.action_space = batch_space(self.single_action_space, lanes)
        self._pool: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        if seed is not None or self._pool is None:
            first = int(self.np_random.integers(2**31)) if seed is None else seed
            seeds = [(first + lane) % 2**31 for lane in range(self.num_envs)]
            self._pool = self._envpool.make_gymnasium(
                self._task, num_envs=self.num_envs, seed=seeds, render_mode=self.render_mode, **self._changes
            )
        with warnings.catch_warnings(action="ignore"):
            return self._pool.reset()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        return self._pool.step(actions)

    def render(self) -> Any:
        return self._pool.render(np.arange(self.num_envs))

    def close_extras(self, **_: Any) -> None:
        self._pool = None


class OneLane(gymnasium.Env):
    """A pool of one as an ordinary environment. Each episode has its own seed, at the cost of building a pool."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        pool.render_mode = self.render_mode
        self.observation_space, self.action_space = pool.single_observation_space, pool.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        obs, info = self._pool.reset(seed=seed)
        return _first(obs), _first(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        obs, reward, terminated, truncated, info = self._pool.step(np.asarray(action)[None])
        return _first(obs), reward.item(), terminated.item(), truncated.item(), _first(info)

    def render(self) -> Any:
        return self._pool.render()[0]

    def close(self) -> None:
        self._pool.close()


def _mended(space: spaces.Space) -> spaces.Space:
    """Where EnvPool means no lower bound, it gives C++'s `min()`, which is the smallest float above 0."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _mended(part) for key, part in space.items()})
    if (
        isinstance(space, spaces.Box)
        and (low := space.low).dtype.kind == "f"
        and (low == np.finfo(low.dtype).tiny).all()
    ):
        return spaces.Box(-np.inf, np.inf, low.shape, low.dtype.type)
    return space


def _first(batch: Any) -> Any:
    return {key: _first(value) for key, value in batch.items()} if isinstance(batch, dict) else batch[0]


class _EnvPoolSuite:
    """EnvPool's C++ versions of Atari, MuJoCo, classic control and more, stepped by threads."""

    extra, package = "envpool", "envpool"

    def names(self) -> Sequence[str]:
        return import_extra(self.package, self.extra).list_all_envs()

    def make(self, name: str, **kwargs: Any) -> OneLane:
        return OneLane(self.make_batch(name, 1, **kwargs))

    def make_batch(self, name: str, lanes: int, /, **kwargs: Any) -> Pool:
        return Pool(name, lanes, kwargs)


SUITE = _EnvPoolSuite()

"""Record an agent's episodes as a dataset, and repeat a dataset's episodes to check them."""

import contextlib
import copy
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, TrainingError, describe
from oneiro.core.settings import build, dump, refuse
from oneiro.core.spaces import FlatSpace
from oneiro.data.columns import pieces
from oneiro.data.dataset import Dataset
from oneiro.data.formats.own import Folder, Writer
from oneiro.data.reading import About
from oneiro.envs.make import open_single
from oneiro.envs.seeds import recording_seeds
from oneiro.envs.settings import EnvSettings
from oneiro.envs.tasks.single import REPORT

_RECORDED_SETTINGS = ("id", "kwargs", "time_limit", "action_repeat", "pixels", "images")


class RandomAgent:
    """Draws from the action space, among the actions that a mask allows."""

    def __init__(self, space: gymnasium.Space) -> None:
        self._space = copy.deepcopy(space)

    def reset(self, seed: int) -> None:
        self._space.seed(seed + 2**32)  # With the episode's own seed, it would share the environment's numbers.

    def act(self, obs: Any, info: dict[str, Any]) -> Any:
        mask = info.get("action_mask")
        return _drawn(self._space, obs if mask is None else {"action_mask": mask})


def _drawn(space: gymnasium.Space, obs: Any) -> Any:
    """Draw among what `obs` allows, or for each part of a `Dict`, what the same part of `obs` does."""
    seen = obs if isinstance(obs, Mapping) else {}
    if isinstance(space, spaces.Dict):
        return {name: _drawn(part, seen.get(name)) for name, part in space.items()}
    mask = np.ravel(seen.get("action_mask", ())) > 0.5
    if isinstance(space, spaces.Discrete) and mask.size == space.n:
        return space.sample(mask.astype(np.int8))
    if isinstance(space, spaces.MultiDiscrete) and mask.size == space.nvec.sum() and mask.any():
        parts = np.split(mask, np.cumsum(space.nvec)[:-1])
        return space.start + np.reshape([space.np_random.choice(np.flatnonzero(part)) for part in parts], space.shape)
    return space.sample()


class Take:
    """An episode as it is being played. Observations go to nameless files, so its length costs no memory."""

    def __init__(self, env: gymnasium.Env, obs: Any, seed: int | None) -> None:
        self._observations, self._actions = (
            FlatSpace(env.observation_space, "obs"),
            FlatSpace(env.action_space, "action"),
        )
        self._files = {key: tempfile.TemporaryFile() for key in self._observations.leaves}  # noqa: SIM115
        self._taken: list[dict[str, np.ndarray]] = []
        self._seed, self.rewards = seed, list[float]()
        self._see(obs)

    def add(self, action: Any, reward: Any, obs: Any) -> None:
        self._see(obs)
        self._taken.append(copy.deepcopy(self._actions.arrays(action)))
        self.rewards.append(np.asarray(reward, float).item())

    def episode(self, *, terminated: bool) -> Episode:
        observations = {
            key: np.memmap(
                self._files[key], np.dtype(leaf.dtype), "r", shape=(len(self.rewards) + 1, *(leaf.shape or ()))
            )
            for key, leaf in self._observations.leaves.items()
        }
        actions = {key: np.array([taken[key] for taken in self._taken]) for key in self._actions.leaves}
        whole = actions["action"] if self._actions.paths.get("action") == () else actions
        return Episode(observations, whole, np.array(self.rewards), terminated, not terminated, seed=self._seed)

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _see(self, obs: Any) -> None:
        for key, array in self._observations.arrays(obs).items():
            self._files[key].write(array.tobytes())


def open_writer(out: Path, env: gymnasium.Env, settings: EnvSettings) -> Writer:
    rate = env.metadata.get("render_fps")
    stored = {name: dump(settings)[name] for name in _RECORDED_SETTINGS} | (
        {"task": dump(settings.task, brief=True)} if settings.task else {}
    )
    about = About("oneiro", rate and rate / settings.action_repeat, env.observation_space, env.action_space, stored)
    try:
        return Writer(out, about)
    except OSError as error:
        raise OneiroError(f"cannot write in {out}: {error.strerror}", "choose another --out") from None


def record(
    env: gymnasium.Env, settings: EnvSettings, agent: Any, out: Path, *, episodes: int, seed: int, max_steps: int
) -> Iterator[tuple[Episode, float]]:
    """Append episodes to `out`, and yield each once it is stored, with the environment's own return.

    Seeds that `out` already holds are passed over.
    """
    writer = open_writer(out, env, settings)
    held = Folder(out).seeds()
    for episode_seed in itertools.islice((each for each in recording_seeds(seed) if each not in held), episodes):
        with _blaming_the_episode(episode_seed):
            obs, info = env.reset(seed=episode_seed)
            agent.reset(episode_seed)
            with contextlib.closing(Take(env, obs, episode_seed)) as take:
                terminated = truncated = False
                while not (terminated or truncated or len(take.rewards) == max_steps):
                    action = agent.act(obs, info)
                    obs, reward, terminated, truncated, info = env.step(copy.deepcopy(action))
                    take.add(action, reward, obs)
                writer.append(episode := take.episode(terminated=bool(terminated)))
        yield episode, info[REPORT]["score"] if settings.task and REPORT in info else sum(take.rewards)


def recorded_env(about: About) -> EnvSettings:
    settings = build(EnvSettings, about.env or {}, prefix="the dataset's env.")
    refuse(settings.task.mistakes() if settings.task else (), "the dataset's env.task.", {})
    return settings


def repeat(dataset: Dataset, indices: Iterable[int], env_id: str | None) -> dict[int, str]:
    """Play each episode's actions again from its seed. Return how the episodes that went another way differ."""
    settings = recorded_env(dataset.about)
    if env_id and env_id != settings.id:
        settings = replace(settings, id=env_id, kwargs={})
    if settings.id is None:
        raise OneiroError(f"{dataset.path} does not say which environment was recorded", "name it with --env")
    differences = {}
    with open_single(settings, None, dataset.path) as env:
        for index in indices:
            episode = dataset.lazy(index)
            if episode.seed is None or episode.actions is None:
                raise OneiroError(
                    f"{dataset.name(index)} has no {'seed' if episode.seed is None else 'actions'}, so it cannot be "
                    "repeated",
                    "leave out --reexecute to check only that every episode can be read",
                )
            with _blaming_the_episode(episode.seed):
                if difference := _first_difference(env, episode):
                    differences[index] = f"{dataset.name(index)} differs {difference}"
    return differences


def _first_difference(env: gymnasium.Env, episode: Episode) -> str | None:
    observations, actions = FlatSpace(env.observation_space, "obs"), FlatSpace(env.action_space, "action")
    for flat, stored in ((observations, episode.observations), (actions, episode.flat_actions)):
        if {key: x.shape[1:] for key, x in stored.items()} != {key: x.shape for key, x in flat.leaves.items()}:
            raise OneiroError(f"the recordings do not fit the space {flat.space}", "name their environment with --env")
    rows = zip(*(itertools.chain.from_iterable(pieces(x)) for x in episode.observations.values()), strict=True)
    obs, terminated, truncated = env.reset(seed=episode.seed)[0], False, False
    for step, row in enumerate(rows):
        found = observations.arrays(obs)
        for key, stored_row in zip(episode.observations, row, strict=True):
            if not _same(stored_row, found[key]):
                return f"at step {step:,}, in the observation {key}"
        if step == episode.steps:
            break
        if terminated or truncated:
            return f"at step {step:,}, where the repeat ended"
        action = actions.value({key: x[step] for key, x in episode.flat_actions.items()})
        if not env.action_space.contains(action) and not isinstance(env.action_space, gymnasium.spaces.Box):
            return f"at step {step:,}, whose action is not in {env.action_space}"
        obs, reward, terminated, truncated, _ = env.step(action)
        if episode.rewards is not None and not _same(episode.rewards[step], reward):
            return f"at step {step:,}, in the reward: {episode.rewards[step]} was recorded and {reward} paid"
    return None if bool(terminated) == episode.terminated else "in whether its last state is terminal"


def _same(stored: Any, found: Any) -> bool:
    """Another processor may round differently, but an episode that goes another way still shows."""
    return np.array_equal(stored, found) or (stored.dtype.kind == "f" and np.allclose(stored, found, 1e-6, 1e-7))


@contextlib.contextmanager
def _blaming_the_episode(seed: int) -> Iterator[None]:
    try:
        yield
    except OneiroError:
        raise
    except Exception as error:
        raise TrainingError(f"the episode with seed {seed} failed with {describe(error)}") from error

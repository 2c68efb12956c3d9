"""Write a dataset as Minari's HDF5, with frames stored losslessly."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.data.columns import is_image, pieces
from oneiro.data.formats import hdf5
from oneiro.data.formats.minari import MAIN_FILE
from oneiro.data.formats.minari_metadata import describe_env, describe_space
from oneiro.data.formats.slicing import joined, window

if TYPE_CHECKING:
    from oneiro.data.dataset import Dataset

MINARI_VERSION = "0.5.4"
"""The first that can be told not to expect JPEG."""
_FILLED = {
    "observation": "lack the final observation, so the one before it is repeated",
    "rewards": "have no rewards, so zeros are written",
}
_STATISTICS: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "std": np.std, "max": np.max, "min": np.min}


def write(dataset: "Dataset", out: Path) -> None:
    """Fill an empty folder, whose name becomes the dataset's id."""
    h5py, about, first = hdf5.library(), dataset.about, _with_actions(dataset, 0)
    observation_space = about.observation_space or _infer(first.observations, "obs")
    action_space = about.action_space or _infer(
        first.flat_actions, None if isinstance(first.actions, dict) else "action"
    )
    counts: Counter[str] = Counter()
    ranges: dict[str, tuple[int, int]] = {}
    (data := out / "data").mkdir()
    with h5py.File(data / MAIN_FILE, "w", track_order=True, locking=False) as root:
        _keep_cache_small(root)
        for index in range(len(dataset)):
            episode = _with_actions(dataset, index) if index else first
            observed = _place(dataset.name(index), "observations", observation_space, _observations(episode), "obs")
            acted = _place(dataset.name(index), "actions", action_space, episode.flat_actions, "action")
            _write_episode(root.create_group(f"episode_{index}"), index, episode, observed + acted)
            _widen(ranges, episode)
            counts.update(
                steps=episode.steps, observation=not episode.has_final_observation, rewards=episode.rewards is None
            )
    if about.action_space is None:
        action_space = _infer(first.flat_actions, None if isinstance(first.actions, dict) else "action", ranges)
    metadata = {
        "dataset_id": _dataset_id(out.name),
        "minari_version": MINARI_VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": len(dataset),
        "total_steps": int(counts["steps"]),
        "dataset_size": round((data / MAIN_FILE).stat().st_size / 1e6, 1),
        "observation_space": json.dumps(describe_space(observation_space)),
        "action_space": json.dumps(describe_space(action_space)),
        "env_spec": describe_env(about.env),
        "fps": about.fps,
    }
    (data / "metadata.json").write_text(json.dumps({key: x for key, x in metadata.items() if x is not None}))
    if filled := [
        f"{counts[gap]:,} of {len(dataset):,} episodes {text}" for gap, text in _FILLED.items() if counts[gap]
    ]:
        warn(f"Minari needs what the source does not have: {'; '.join(filled)}")


def _with_actions(dataset: "Dataset", index: int) -> Episode:
    if not (episode := dataset.lazy(index)).flat_actions:
        raise OneiroError(f"{dataset.name(index)} has no actions, and Minari needs them", "choose another format")
    return episode


def _observations(episode: Episode) -> dict[str, Any]:
    if episode.has_final_observation:
        return episode.observations
    return {key: joined([x, window(x, len(x) - 1, len(x))]) for key, x in episode.observations.items()}


def _keep_cache_small(root: Any) -> None:
    """HDF5's cache of group headers takes many times its nominal size, and would grow with the episodes."""
    config = root.id.get_mdc_config()
    config.set_initial_size, config.initial_size, config.min_size, config.max_size = True, 2**18, 2**18, 2**18
    root.id.set_mdc_config(config)


def _place(
    source: str, part: str, space: spaces.Space, columns: dict[str, Any], unnamed: str
) -> list[tuple[str, spaces.Space, Any]]:
    """Pair each column with its path in an episode's group and its space."""
    leaves = {key or unnamed: (path, leaf) for key, path, leaf in _walk(space, "", part)}
    found = {key: tuple(column.shape[1:]) for key, column in sorted(columns.items())}
    if found != (wanted := {key: leaf.shape for key, (_, leaf) in sorted(leaves.items())}):
        raise OneiroError(f"{source} has the {part} {found}, but Minari needs {wanted} in every episode")
    for key, (_, leaf) in leaves.items():
        if columns[key].dtype.kind == "f" and np.dtype(leaf.dtype).kind != "f":
            raise OneiroError(f"{source} has fractions in {key}, but Minari needs {leaf.dtype} in every episode")
    return [(path, leaf, columns[key]) for key, (path, leaf) in leaves.items()]


def _walk(space: spaces.Space, key: str, path: str) -> Iterator[tuple[str, str, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for name, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            stored = str(name) if isinstance(space, spaces.Dict) else f"_index_{name}"
            if stored in ("", ".") or "/" in stored:
                raise OneiroError(f"Minari cannot store the key {name!r}", "choose another format")
            yield from _walk(part, f"{key}/{name}" if key else str(name), f"{path}/{stored}")
    else:
        yield key, path, space


def _write_episode(group: Any, index: int, episode: Episode, columns: list[tuple[str, spaces.Space, Any]]) -> None:
    for path, leaf, column in columns:
        packing = {"chunks": (1, *column.shape[1:]), "compression": "gzip", "compression_opts": 1}
        array = group.create_dataset(path, column.shape, leaf.dtype, **packing if is_image(column) else {})
        start = 0
        for piece in pieces(column):
            array[start : start + len(piece)] = piece.astype(leaf.dtype, copy=False)
            start += len(piece)
    rewards = np.zeros(episode.steps) if episode.rewards is None else np.asarray(episode.rewards, np.float64)
    is_last = np.arange(episode.steps) == episode.steps - 1
    group["rewards"] = rewards
    group["terminations"] = is_last & bool(episode.terminated)
    group["truncations"] = is_last & bool(episode.truncated or not episode.terminated)
    group.create_group("infos")
    details: dict[str, Any] = {"id": index, "total_steps": episode.steps}
    details |= {f"rewards_{name}": measure(rewards) if episode.steps else 0.0 for name, measure in _STATISTICS.items()}
    if episode.seed is not None:
        details["seed"] = episode.seed if episode.seed < 2**64 else str(episode.seed)
    if episode.instruction:
        details["instruction"] = episode.instruction.replace("\0", "")
    if not episode.has_final_observation:
        details["final_observation_repeated"] = True
    group.attrs.update(details)


def _widen(ranges: dict[str, tuple[int, int]], episode: Episode) -> None:
    """Keep the range of each action that is one whole number a step."""
    for key, actions in episode.flat_actions.items():
        if actions.ndim == 1 and actions.dtype.kind in "iu":
            low, high = ranges.get(key, (0, 0))
            ranges[key] = min(low, int(actions.min(initial=0))), max(high, int(actions.max(initial=0)))


def _infer(
    columns: dict[str, Any], unnamed: str | None, ranges: dict[str, tuple[int, int]] | None = None
) -> spaces.Space:
    """Return a space that claims no bounds but those of the dtypes, and a Discrete for each key with a range."""

    def leaf(key: str) -> spaces.Space:
        shape, dtype = columns[key].shape[1:], np.dtype(columns[key].dtype)
        if ranges and key in ranges:
            low, high = ranges[key]
            return spaces.Discrete(high - low + 1, start=low)
        if dtype.kind in "iu":
            if unnamed != "obs" and not shape:
                dtype = np.dtype(np.int64)  # It will be a Discrete.
            return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
        if dtype.kind == "b":
            return spaces.Box(0, 1, shape, dtype.type)
        return spaces.Box(-np.inf, np.inf, shape, dtype.type)

    def nest(prefix: str) -> spaces.Space:
        below = [key.removeprefix(prefix) for key in columns if key.startswith(prefix)]
        parts = {name: leaf(prefix + name) for name in below if "/" not in name}
        for name in {name.partition("/")[0] for name in below if "/" in name}:
            if name in parts:
                raise OneiroError(f"Minari cannot store {prefix + name} both as an array and as a group of arrays")
            parts[name] = nest(f"{prefix}{name}/")
        return spaces.Dict(dict(sorted(parts.items())))

    return leaf(unnamed) if unnamed is not None and list(columns) == [unnamed] else nest("")


def _dataset_id(name: str) -> str:
    name = re.sub(r"[^-\w]", "_", name)
    return name if re.fullmatch(r".+-v[0-9]+", name) else f"{name}-v0"

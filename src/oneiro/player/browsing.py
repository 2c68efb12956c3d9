"""A dataset's episodes, their numbers and their frames, as the page asks for them."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data.columns import is_image, piece_rows, pieces
from oneiro.data.dataset import Dataset, open_dataset
from oneiro.data.survey import forms
from oneiro.player.guard import require_inside
from oneiro.player.wire import Picture, compressed, number, numbers

_PAGE, _MOST_POINTS, _MOST_CURVES, _MOST_FRAMES = 50, 1000, 16, 64


def dataset_in(root: Path, path: Path) -> Dataset:
    return _open(root, path, path.stat().st_mtime_ns)


def page(dataset: Dataset, offset: int) -> dict[str, Any]:
    rows, sample = [], None
    for index in range(offset, min(len(dataset), offset + _PAGE)):
        row: dict[str, Any] = dict.fromkeys(("return", "end", "instruction", "label", "error")) | {"index": index}
        try:
            episode = dataset.lazy(index)
        except OneiroError as error:
            rows.append(row | {"steps": 0, "error": str(error)})
            continue
        sample = sample or episode
        row["return"] = None if episode.rewards is None else number(episode.rewards.sum(dtype=float))
        row["end"] = "terminated" if episode.terminated else "truncated" if episode.truncated else None
        row["label"] = dict(enumerate(dataset.about.classes)).get(-1 if episode.label is None else episode.label)
        rows.append(row | {"steps": episode.steps, "instruction": episode.instruction})
    about = {
        "format": dataset.about.format,
        "fps": number(dataset.about.fps),
        "env": (dataset.about.env or {}).get("id"),
    }
    keys = {"observations": sample.observations, "actions": sample.flat_actions} if sample else {}
    described = {name: forms(keys.get(name, {})) for name in ("observations", "actions")}
    return about | described | {"episodes": len(dataset), "page": rows}


def curves(dataset: Dataset, index: int) -> dict[str, Any]:
    episode = _episode(dataset, index)
    at = np.unique(np.linspace(0, episode.rows - 1, min(episode.rows, _MOST_POINTS)).round().astype(int))
    vectors = {key: x for key, x in episode.observations.items() if len(x.shape) < 4 and not is_image(x)}
    return {
        "rows": episode.rows,
        "steps": episode.steps,
        "instruction": episode.instruction,
        "has_final_observation": episode.has_final_observation,
        "cameras": [key for key, column in episode.observations.items() if is_image(column)],
        "at": at.tolist(),
        "numbers": _series(vectors, at),
        "actions": _series(episode.flat_actions, at),
        "rewards": None if episode.rewards is None else numbers(_summed(episode.rewards, at)),
    }


def frame(dataset: Dataset, index: int, camera: str, row: int) -> Picture:
    column = _episode(dataset, index).observations.get(camera)
    if column is None or not is_image(column) or row >= len(column):
        raise OneiroError(f"episode {index} has no frame {row} of {camera}")
    rows = min(_MOST_FRAMES, piece_rows(column))
    return compressed(_frames(dataset, index, camera, row - row % rows, rows)[row % rows])


@functools.lru_cache(maxsize=8)
def _open(root: Path, path: Path, changed: int) -> Dataset:
    require_inside(root, path)
    return open_dataset(path)


@functools.lru_cache(maxsize=4)
def _episode(dataset: Dataset, index: int) -> Episode:
    if index >= len(dataset):
        raise OneiroError(f"there is no episode {index} among {len(dataset):,}")
    return dataset.lazy(index)


@functools.lru_cache(maxsize=8)
def _frames(dataset: Dataset, index: int, camera: str, start: int, rows: int) -> np.ndarray:
    return _episode(dataset, index).observations[camera][start : start + rows]


def _summed(rewards: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return the rewards from each point to the next, so that no sparse one is lost."""
    return np.add.reduceat(rewards.astype(float), at[at < len(rewards)]) if len(rewards) else rewards


def _series(columns: dict[str, Any], at: np.ndarray) -> dict[str, list[float | None]]:
    series = {}
    for key, column in columns.items():
        if len(column):
            table = np.concatenate([x.reshape(len(x), -1)[:, :_MOST_CURVES].copy() for x in pieces(column)])
            for index, values in enumerate(table[at[at < len(table)]].T):
                series[f"{key}[{index}]" if table.shape[1] > 1 else key] = numbers(values)
    return dict(list(series.items())[:_MOST_CURVES])

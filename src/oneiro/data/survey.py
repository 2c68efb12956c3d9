"""Describe a dataset without decoding it all: its counts, and a sheet of its frames."""

import math
from typing import Any

import numpy as np

from oneiro.core.episode import Episode
from oneiro.data.columns import is_image
from oneiro.data.dataset import Dataset
from oneiro.data.reading import Summary

_SAMPLED = 100
_SHEET_EPISODES, _SHEET_COLUMNS, _TILE, _GAP, _LABEL = 6, 8, 128, 4, 20
_MOST_NUMBERS = 8


def survey(dataset: Dataset) -> dict[str, Any]:
    """Lengths and returns come from the format's index. What that lacks is read from all episodes, or from a sample."""
    summaries = dataset.summaries()
    chosen = _spread(len(dataset), _SAMPLED) if summaries else range(len(dataset))
    read, ends, instructions = [], {"terminated": 0, "truncated": 0, "unstated": 0}, dict[str, None]()
    for episode in map(dataset.lazy, chosen):
        read.append(Summary(episode.steps, None if episode.rewards is None else episode.rewards.sum(dtype=float)))
        ends["terminated" if episode.terminated else "truncated" if episode.truncated else "unstated"] += 1
        instructions |= {episode.instruction: None} if episode.instruction else {}
    lengths = [summary.steps for summary in summaries or read]
    scored = summaries if summaries and all(summary.total_reward is not None for summary in summaries) else read
    first, about = dataset.lazy(0), dataset.about
    return {
        "path": str(dataset.path),
        "format": about.format,
        "episodes": len(dataset),
        "steps": int(sum(lengths)),
        "lengths": _range(lengths),
        "returns": _range([summary.total_reward for summary in scored if summary.total_reward is not None]),
        "observations": forms(first.observations),
        "actions": forms(first.flat_actions),
        "has_final_observation": first.has_final_observation,
        "sampled": len(read),
        "ends": ends,
        "instructions": list(instructions),
        "classes": list(about.classes),
        "fps": about.fps,
        "env": (about.env or {}).get("id"),
        "skipped": dataset.skipped,
    }


def contact_sheet(dataset: Dataset) -> np.ndarray:
    """Return a few episodes, each as a row of frames for every camera, or as curves where it has none."""
    from PIL import Image, ImageDraw, ImageFont

    rows: list[tuple[str, list[Any]]] = []
    if dataset.lazy(0).rows == 1 and _cameras(dataset.lazy(0)):
        stills = [dataset.lazy(i) for i in _spread(len(dataset), _SHEET_EPISODES * _SHEET_COLUMNS)]
        for start in range(0, len(stills), _SHEET_COLUMNS):
            some = stills[start : start + _SHEET_COLUMNS]
            names = dict.fromkeys(dataset.about.classes[e.label] for e in some if e.label is not None)
            rows.append((", ".join(names), [_tile(e.observations[_cameras(e)[0]], 0) for e in some]))
    else:
        for index in _spread(len(dataset), _SHEET_EPISODES):
            episode = dataset.lazy(index)
            title = f"episode {index}, {episode.steps:,} steps"
            for key in _cameras(episode):
                tiles = [_tile(episode.observations[key], time) for time in _spread(episode.rows, _SHEET_COLUMNS)]
                rows.append((f"{title}: {key}", tiles))
            if not _cameras(episode):
                rows.append((f"{title}: the first numbers, each at its own scale", _curves(episode)))
    heights = [_LABEL + max(tile.height for tile in tiles) + _GAP for _, tiles in rows]
    sheet = Image.new(
        "RGB", (max(3, *(len(tiles) for _, tiles in rows)) * (_TILE + _GAP) + _GAP, sum(heights)), "white"
    )
    for (label, tiles), top in zip(rows, np.cumsum([0, *heights]).tolist(), strict=False):
        ImageDraw.Draw(sheet).text((_GAP, top + 3), label.replace("\n", " "), "#30323d", ImageFont.load_default(13))
        for column, tile in enumerate(tiles):
            sheet.paste(tile, (_GAP + column * (_TILE + _GAP), top + _LABEL))
    return np.asarray(sheet)


def _tile(column: Any, time: int) -> Any:
    from PIL import Image, ImageOps

    picture = Image.fromarray(column[time : time + 1][0].squeeze()).convert("RGB")
    method = Image.Resampling.NEAREST if max(picture.size) < _TILE else Image.Resampling.BOX
    return ImageOps.contain(picture, (_TILE, _TILE), method)


def _curves(episode: Episode) -> list[Any]:
    from PIL import Image, ImageDraw

    numbers = np.concatenate([x[:].reshape(len(x), -1)[:, :_MOST_NUMBERS] for x in episode.observations.values()], 1)
    tiles = []
    for values in np.nan_to_num(numbers.astype(float), posinf=0, neginf=0).T[:_MOST_NUMBERS]:
        tile = Image.new("RGB", (2 * _TILE, _TILE), "#f1f2f6")
        heights = (_TILE - 8) - (values - values.min()) / (np.ptp(values) or 1) * (_TILE - 16)
        points = np.column_stack([np.linspace(4, 2 * _TILE - 4, len(values)), heights])
        ImageDraw.Draw(tile).line(points.ravel().tolist(), "#3b6fb6", 3)
        tiles.append(tile.reduce(2))
    return tiles


def _cameras(episode: Episode) -> list[str]:
    return [key for key, column in episode.observations.items() if is_image(column)]


def _spread(length: int, most: int) -> list[int]:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int).tolist()


def _range(values: list[Any]) -> dict[str, float] | None:
    values = [value for value in values if math.isfinite(value)]
    if not values:
        return None
    low, high = np.min(values).item(), np.max(values).item()
    return {"min": low, "mean": float(np.mean(values)), "max": high, "episodes": len(values)}


def forms(columns: dict[str, Any]) -> dict[str, Any]:
    return {key: {"shape": list(x.shape[1:]), "dtype": str(x.dtype)} for key, x in columns.items()}

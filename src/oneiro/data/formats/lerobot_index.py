"""What LeRobot's `meta` folder says of each episode: JSON lines in version 2, Parquet in version 3."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.data.formats.lerobot_tables import read_columns
from oneiro.data.formats.manifests import read_json_lines, read_text
from oneiro.data.reading import listing, reading


class Place(NamedTuple):
    """The numbers that fill a path template, and in a shared video the episode's half-open range of seconds."""

    chunk: int
    file: int
    seconds: tuple[float, float] | None = None


class Entry(NamedTuple):
    number: int
    length: int
    data: Place
    videos: dict[str, Place]


class IndexV2:
    def __init__(self, meta: Path, info: dict[str, Any], cameras: list[str]) -> None:
        self._meta, self.source = meta, meta / "episodes.jsonl"
        chunk_size = int(info.get("chunks_size", 1000))
        self.entries = []
        with reading(self.source):
            for line in read_json_lines(self.source):
                number = int(line["episode_index"])
                place = Place(number // chunk_size, number)
                self.entries.append(Entry(number, int(line["length"]), place, dict.fromkeys(cameras, place)))
        with reading(file := meta / "tasks.jsonl"):
            self.tasks = {line["task_index"]: line["task"] for line in read_json_lines(file)}

    def mean_rewards(self, key: str) -> dict[int, float]:
        # Parsing whole lines would take ten times as long, as nearly all of each is about other features.
        statistics = re.compile(rf'"{re.escape(key)}"\s*:\s*(\{{[^{{}}]*\}})')
        means = {}
        with contextlib.suppress(OneiroError), reading(file := self._meta / "episodes_stats.jsonl"):
            for line in read_text(file).split("\n"):
                if (number := re.search(r'"episode_index"\s*:\s*([0-9]+)', line)) and (
                    found := statistics.search(line)
                ):
                    means[int(number[1])] = _only(json.loads(found[1])["mean"])
        return means


class IndexV3:
    def __init__(self, meta: Path, info: dict[str, Any], cameras: list[str]) -> None:
        self.source = meta / "episodes"
        self._files = listing(self.source, [".parquet"], deep=True)
        self.entries: list[Entry] = []
        for file in self._files:
            with reading(file):
                self.entries += _entries(file, cameras)
        with reading(file := meta / "tasks.parquet"):
            table = read_columns(file, ["task_index", "task", "__index_level_0__"])
            texts = table["task" if "task" in table else "__index_level_0__"]
            self.tasks = dict(zip(table["task_index"], texts, strict=True))

    def mean_rewards(self, key: str) -> dict[int, float]:
        means: dict[int, float] = {}
        for file in self._files:
            with contextlib.suppress(OneiroError), reading(file):
                table = read_columns(file, ["episode_index", name := f"stats/{key}/mean"])
                means |= zip(table["episode_index"], map(_only, table[name]), strict=True)
        return means


def _entries(file: Path, cameras: list[str]) -> list[Entry]:
    parts = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
    own = ["episode_index", "length", "data/chunk_index", "data/file_index"]
    table = read_columns(file, own + [f"videos/{key}/{part}" for key in cameras for part in parts])
    videos = {
        key: [
            Place(int(chunk), int(number), (float(start), float(stop)))
            for chunk, number, start, stop in zip(*(table[f"videos/{key}/{part}"] for part in parts), strict=True)
        ]
        for key in cameras
    }
    return [
        Entry(int(number), int(length), Place(int(chunk), int(part)), {key: videos[key][row] for key in cameras})
        for row, (number, length, chunk, part) in enumerate(zip(*(table[name] for name in own), strict=True))
    ]


def _only(value: Any) -> float:
    return float(np.asarray(value).item())

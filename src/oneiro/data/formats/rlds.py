"""RLDS: TFRecord shards written by TensorFlow Datasets, with one episode in each record."""

import bisect
import contextlib
import itertools
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.data.formats.manifests import choose_splits, fill, read_json
from oneiro.data.formats.rlds_features import TEXT, UNREADABLE, Feature, column, leaves
from oneiro.data.formats.tfrecord import Example, Records, find_records, read_record
from oneiro.data.reading import About, Options, inside, is_stray, natural, reading

_INFO, _FEATURES = "dataset_info.json", "features.json"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_INSTRUCTION_WORDS = ("instruction", "language", "task")
_MOST_ENTRIES = 256
"""How far a folder is searched for versions. One with more entries is something else, such as a class of images."""


def recognise(path: Path, options: Options) -> "Shards | None":
    if _is_version(path):
        return Shards(path, options)
    newest = {}
    for parent in [path, *_subfolders(path)]:
        for folder in _subfolders(parent):
            if re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", folder.name) and _is_version(folder):
                newest[parent] = folder
    if len(newest) > 1:
        names = ", ".join(str(folder.relative_to(path)) for folder in newest.values())
        raise OneiroError(f"it holds several RLDS datasets: {names}", "give the folder of one")
    return Shards(newest.popitem()[1], options) if newest else None


def _is_version(folder: Path) -> bool:
    with contextlib.suppress(PermissionError):
        if (folder / _INFO).is_file():  # Hugging Face's Arrow folders have one too.
            return (folder / _FEATURES).is_file() or any(folder.glob("*.tfrecord*"))
    return False


def _subfolders(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        names = [entry.name for entry in itertools.islice(entries, _MOST_ENTRIES) if entry.is_dir()]
        return [folder / name for name in sorted(names, key=natural) if not is_stray(name)]
    return []


class Shards:
    """A `Reader`. It has no `summaries`, because only a record itself tells its length."""

    about = About("RLDS")

    def __init__(self, folder: Path, options: Options) -> None:
        with reading(folder / _INFO):
            self._shards = _shards(folder, read_json(folder / _INFO), options.split)
            self._starts = [0, *itertools.accumulate(count for _, count in self._shards)]
        with reading(folder / _FEATURES):
            features = {feature.key: feature for feature in leaves(read_json(folder / _FEATURES))}
            if "steps/is_first" not in features:
                raise OneiroError("it has no steps/is_first, so this TensorFlow dataset is not RLDS")
        self._observations = _under(features, "steps/observation", "obs")
        self._actions = _under(features, "steps/action", "")
        self._reward = _under(features, "steps/reward", "").get("")
        texts = [key for key, feature in features.items() if feature.encoding == TEXT]
        self._instructions = [key for word in _INSTRUCTION_WORDS for key in texts if word in key.rpartition("/")[2]]
        unreadable = (key for key, feature in features.items() if feature.encoding == UNREADABLE)
        if lost := [key for key in unreadable if re.match(r"steps/(observation|action|reward)(/|$)", key)]:
            warn(f"left out {', '.join(lost)} of {folder}, as only numbers of a fixed shape can be read")
        if self._reward is None and any(key.startswith("steps/reward/") for key in features):
            warn(f"left out the rewards of {folder}, as they have several parts")
        self._records = lru_cache(maxsize=None)(_find_listed)

    def __len__(self) -> int:
        return self._starts[-1]

    def name(self, index: int) -> str:
        file, _, number = self._place(index)
        return f"{file}, record {number}"

    def read(self, index: int) -> Episode:
        file, listed, number = self._place(index)
        offsets, fault = self._records(file, listed)
        if number >= len(offsets):
            cause = fault or f"it holds {len(offsets):,} records, where {_INFO} lists {listed:,}"
            raise OneiroError(cause, "copy or download it again")
        return self._episode(Example(read_record(file, offsets[number])))

    def _place(self, index: int) -> tuple[Path, int, int]:
        shard = bisect.bisect_right(self._starts, index) - 1
        return *self._shards[shard], index - self._starts[shard]

    def _episode(self, example: Example) -> Episode:
        if not (rows := len(example.integers("steps/is_first"))):
            raise OneiroError("it is empty")
        is_last, is_terminal = (_ends_set(example, f"steps/{flag}") for flag in ("is_last", "is_terminal"))
        rewards = None if self._reward is None else np.array(column(example, self._reward, rows)[:], np.float32)
        if rewards is not None and rewards.size == rows:
            rewards = rewards.reshape(rows)
        steps = rows - is_last
        if is_last and rewards is not None and np.isfinite(rewards[-1]).all() and rewards[-1].any():
            # Robot datasets pay for success on the step that should be filler. The action that led there earned it.
            if steps:
                rewards[-2] += rewards[-1]
            else:
                steps = rows
        actions = {key: column(example, feature, rows)[:steps] for key, feature in self._actions.items()}
        return Episode(
            {key: column(example, feature, rows) for key, feature in self._observations.items()},
            actions.get("", actions or None),
            None if rewards is None else rewards[:steps],
            terminated=is_terminal,
            truncated=is_last and not is_terminal,
            instruction=self._instruction(example),
        )

    def _instruction(self, example: Example) -> str | None:
        texts = (text for key in self._instructions if key in example for text in example.strings(key))
        return next((str(text, "utf-8", "replace") for text in texts if text), None)


def _shards(folder: Path, info: dict[str, Any], wanted: str | None) -> list[tuple[Path, int]]:
    """Return each file with the number of episodes that it should hold."""
    if (container := info.get("fileFormat", "tfrecord")) != "tfrecord":
        raise OneiroError(f"its files are {container}, and only tfrecord is read", "build it with that file format")
    splits, shards = {split["name"]: split for split in info["splits"]}, []
    for name in choose_splits(splits, wanted):
        counts = [int(count) for count in splits[name].get("shardLengths", ())]
        for number, count in enumerate(counts):
            if not 0 <= count < 2**31:
                raise OneiroError(f"a shard cannot hold {count:,} episodes")
            relative = fill(
                splits[name].get("filepathTemplate", _USUAL_TEMPLATE),
                DATASET=info["name"],
                SPLIT=name,
                FILEFORMAT=container,
                SHARD_INDEX=f"{number:05d}",
                NUM_SHARDS=f"{len(counts):05d}",
                SHARD_X_OF_Y=f"{number:05d}-of-{len(counts):05d}",
            )
            shards.append((inside(folder, relative), count))
    return shards


def _find_listed(file: Path, listed: int) -> Records:
    records = find_records(file)
    if len(records.offsets) > listed:
        warn(f"{file} holds {len(records.offsets):,} records, but only the {listed:,} that {_INFO} lists are read")
    return records


def _under(features: dict[str, Feature], prefix: str, unnamed: str) -> dict[str, Feature]:
    return {
        key[len(prefix) + 1 :] or unnamed: feature
        for key, feature in features.items()
        if f"{key}/".startswith(f"{prefix}/") and feature.encoding not in (TEXT, UNREADABLE)
    }


def _ends_set(example: Example, key: str) -> bool:
    return key in example and bool(example.integers(key)[-1:].any())

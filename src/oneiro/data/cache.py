"""Decode a dataset once into flat files, and map them into memory."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np
import platformdirs

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.core.spaces import cast
from oneiro.data.columns import pieces
from oneiro.data.dataset import SKIP_FIX, Dataset, form_of, require_finite, typical, unlike, warn_of_skips
from oneiro.data.reading import DataError, listing, reading

_VERSION = 3
_EPISODE = np.dtype([("start", "i8"), ("rows", "i8"), ("gap", "?"), ("terminated", "?"), ("instruction", "i4")])

Converters = Mapping[str, tuple[str, Callable[[np.ndarray], np.ndarray]]]
"""For each observation that is kept: its key in the dataset, and what turns some of its rows into frames."""


@dataclass(frozen=True)
class Cache:
    """All episodes end to end, in rows as `Step` has them. A missing final observation repeats the one before."""

    obs: dict[str, np.ndarray]
    prev_action: dict[str, np.ndarray]
    """In the recording's own units. An episode's first row repeats its first action, which keeps their range."""
    reward: np.ndarray | None
    episodes: np.ndarray
    """Records of `start`, `rows`, `gap` (the final observation is missing), `terminated` and `instruction`."""
    instructions: list[str]
    digest: str
    """Of the content, so it survives moving the dataset."""
    label: np.ndarray | None = None
    """Each row's index into `classes`, or -1."""
    classes: tuple[str, ...] = ()


def cached(dataset: Dataset, converters: Converters, settings: Any, *, skip_bad: bool) -> Cache:
    """`settings` must name all that the result depends on besides the dataset's files."""
    name = _hash([_VERSION, str(dataset.path.resolve()), settings, skip_bad])
    files = listing(dataset.path, deep=True) if dataset.path.is_dir() else [dataset.path]
    stamp = _hash([(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files if file.exists()])
    folder = platformdirs.user_cache_path("oneiro") / "datasets" / name
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock")):
            with contextlib.suppress(OSError, ValueError):
                return _load(folder, stamp)
            shutil.rmtree(folder, ignore_errors=True)
            try:
                _build(folder, dataset, converters, stamp, skip_bad)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            return _load(folder, stamp)
    except OSError as error:
        raise OneiroError(
            f"cannot write the decoded dataset in {folder.parent}: {error.strerror}",
            "make room, lower env.resize, or point XDG_CACHE_HOME at a larger disk",
        ) from None


def _build(folder: Path, dataset: Dataset, converters: Converters, stamp: str, skip_bad: bool) -> None:
    folder.mkdir()
    instructions: dict[str, int] = {}
    classes = dataset.about.classes
    episodes, skipped, rows, usual = [], [], 0, form_of(typical(dataset))
    with contextlib.closing(_Columns(folder)) as columns:
        for index in range(len(dataset)):
            try:
                episode = dataset.lazy(index)
                if episode.actions is not None and not episode.steps:
                    continue  # It has nothing to learn from, and no action to stand in its row.
                if (form := form_of(episode)) != usual:
                    raise DataError(unlike(dataset.name(index), form, usual))
                with reading(dataset.name(index)), columns.whole_or_nothing():
                    for name, piece in _pieces(episode, converters):
                        columns.append(name, piece)
                    if classes:
                        label = episode.label if episode.label in range(len(classes)) else -1
                        columns.append("label/", np.full(episode.steps + 1, label, "i4"))
            except DataError as error:
                if isinstance(error.__cause__, _Unwritable):
                    raise error.__cause__.args[0] from None
                if not skip_bad:
                    raise OneiroError(str(error), SKIP_FIX) from None
                skipped.append(str(error).splitlines()[0])
                continue
            instruction = instructions.setdefault(episode.instruction or "", len(instructions))
            episodes.append(
                (rows, episode.steps + 1, not episode.has_final_observation, episode.terminated, instruction)
            )
            rows += episode.steps + 1
    if not episodes:
        raise OneiroError(f"no episode of {dataset.path} has a step that can be read", *skipped[:1])
    np.array(episodes, _EPISODE).tofile(folder / "episodes")
    digests = []
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    index_values = {"stamp": stamp, "rows": rows, "columns": columns.forms, "instructions": list(instructions)}
    index_values |= {"classes": classes}
    digest = _hash([digests, list(instructions), *classes])
    (folder / "index.json").write_text(json.dumps(index_values | {"skipped": skipped, "digest": digest}))


def _pieces(episode: Episode, converters: Converters) -> Iterator[tuple[str, np.ndarray]]:
    for key, (source, convert) in converters.items():
        for piece in pieces(episode.observations[source]):
            require_finite(source, piece)
            yield f"obs/{key}", (frames := convert(piece))
        if not episode.has_final_observation:
            yield f"obs/{key}", frames[-1:]
    for key, actions in episode.flat_actions.items():
        require_finite(key, actions)
        dtype = np.dtype("f4" if actions.dtype.kind == "f" else "i4")
        yield f"prev_action/{key}", cast(key, np.concatenate([actions[:1], actions]), dtype)
    if episode.rewards is not None:
        require_finite("rewards", episode.rewards)
        yield "reward/", np.concatenate([[0], episode.rewards]).astype("f4")


class _Unwritable(Exception):
    """Carries a failed write past the handling of failed reads."""


class _Columns:
    """Files that grow by rows."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, IO[bytes]] = {}
        self.forms: dict[str, tuple[str, tuple[int, ...]]] = {}

    def append(self, name: str, rows: np.ndarray) -> None:
        self.forms.setdefault(name, (rows.dtype.str, rows.shape[1:]))
        try:
            if name not in self._files:
                self._files[name] = (self._folder / str(len(self._files))).open("wb")
            self._files[name].write(rows.tobytes())
        except OSError as error:
            raise _Unwritable(error) from None

    @contextlib.contextmanager
    def whole_or_nothing(self) -> Iterator[None]:
        ends = {name: file.tell() for name, file in self._files.items()}
        try:
            yield
        except (OneiroError, ValueError):
            for name, file in self._files.items():
                file.truncate(file.seek(ends.get(name, 0)))
            raise

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def _load(folder: Path, stamp: str) -> Cache:
    index = json.loads((folder / "index.json").read_text())
    if index["stamp"] != stamp:
        raise ValueError("the dataset has changed")
    groups: dict[str, dict[str, np.ndarray]] = {"obs": {}, "prev_action": {}, "reward": {}, "label": {}}
    for number, (name, (dtype, shape)) in enumerate(index["columns"].items()):
        group, _, key = name.partition("/")
        groups[group][key] = np.asarray(np.memmap(folder / str(number), dtype, "r", shape=(index["rows"], *shape)))
    episodes = np.fromfile(folder / "episodes", _EPISODE)
    warn_of_skips(index["skipped"], len(episodes))
    arrays = (groups["obs"], groups["prev_action"], groups["reward"].get(""), episodes)
    return Cache(*arrays, index["instructions"], index["digest"], groups["label"].get(""), tuple(index["classes"]))


def _hash(values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]

"""oneiro's own folder: `oneiro.json`, and one zip of NumPy arrays for each episode."""

import json
import os
import re
import uuid
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np
from pydantic import TypeAdapter

from oneiro.core import spaces
from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data.columns import Column, piece_rows, pieces, read_npy
from oneiro.data.reading import About, Options, Summary, listing, reading

if TYPE_CHECKING:
    from oneiro.data.dataset import Dataset

VERSION = 1
MARKER = "oneiro.json"
_SPACES = ("observation_space", "action_space")
_MOST_HEADER_BYTES = 2**24


@dataclass
class _Stored:
    shape: tuple[int, ...]
    dtype: str
    piece_rows: int


@dataclass
class _Header:
    steps: int
    total_reward: float | None
    observations: dict[str, _Stored]
    actions: list[str] | bool
    """The keys of a dict, or whether there is one array."""
    terminated: bool
    truncated: bool
    instruction: str | None
    seed: int | None
    label: int | None


_HEADER = TypeAdapter(_Header)


def recognise(path: Path, options: Options) -> "Folder | None":
    return Folder(path) if (path / MARKER).is_file() else None


class Folder:
    """A `Reader`."""

    def __init__(self, path: Path) -> None:
        self.about = _read_about(path)
        self._files = listing(path, [".npz"])

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return str(self._files[index])

    def summaries(self) -> list[Summary] | None:
        try:
            return [Summary(header.steps, header.total_reward) for header in map(_header_of, self._files)]
        except OneiroError:
            return None  # Reading episode by episode names the fault, or skips it.

    def seeds(self) -> set[int | None]:
        return {_header_of(file).seed for file in self._files}

    def read(self, index: int) -> Episode:
        file = self._files[index]
        with zipfile.ZipFile(file) as archive:
            header, load = _read_header(archive), partial(_load, archive)
            if isinstance(header.actions, list):
                actions: Any = {key: load(f"actions/{key}") for key in header.actions}
            else:
                actions = load("actions") if header.actions else None
            rewards = load("rewards") if "rewards.npy" in archive.namelist() else None
        observations = {
            key: Column(stored.shape, np.dtype(stored.dtype), partial(_read_rows, file, key, stored.piece_rows))
            for key, stored in header.observations.items()
        }
        details = (header.terminated, header.truncated, header.instruction, header.seed, header.label)
        return Episode(observations, actions, rewards, *details)


class Writer:
    """Appends to a folder, or begins one. Several may do so at once, and a reader sees only whole episodes."""

    def __init__(self, path: Path, about: About) -> None:
        self._path, self._lock = path, filelock.FileLock(path / ".lock")
        path.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if (path / MARKER).exists():
                _require_same(path, _read_about(path), about)
            elif listing(path, deep=True):
                raise OneiroError(
                    f"{path} holds other files, and is not one of oneiro's datasets", "choose another --out"
                )
            else:
                draft = self._draft()
                draft.write_text(json.dumps(_describe(about), indent=2) + "\n")
                draft.replace(path / MARKER)
        self._next = 1 + max((n for file in path.iterdir() if (n := _number(file.name)) is not None), default=-1)

    def append(self, episode: Episode) -> Path:
        draft = self._draft()
        try:
            with draft.open("wb") as file:
                with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    _write_episode(archive, episode)
                file.flush()
                os.fsync(file.fileno())
            with self._lock:
                while (final := self._path / f"episode-{self._next:06d}.npz").exists():
                    self._next += 1
                return draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)

    def _draft(self) -> Path:
        return self._path / f".{uuid.uuid4().hex}.partial"


def write(dataset: "Dataset", out: Path) -> None:
    writer = Writer(out, dataset.about)
    for index in range(len(dataset)):
        writer.append(dataset.lazy(index))


def _write_episode(archive: zipfile.ZipFile, episode: Episode) -> None:
    def save(name: str, array: np.ndarray) -> None:
        with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 2**30) as file:
            np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)

    for key, column in episode.observations.items():
        for number, piece in enumerate(pieces(column)):
            save(f"observations/{key}/{number}", piece)
    is_dict = isinstance(episode.actions, dict)
    for key, actions in episode.flat_actions.items():
        save(f"actions/{key}" if is_dict else "actions", actions)
    if episode.rewards is not None:
        save("rewards", episode.rewards)
    header = _Header(
        episode.steps,
        None if episode.rewards is None else float(episode.rewards.sum(dtype=float)),
        {key: _Stored(x.shape, x.dtype.str, piece_rows(x)) for key, x in episode.observations.items()},
        list(episode.actions) if is_dict else episode.actions is not None,
        bool(episode.terminated),
        bool(episode.truncated),
        episode.instruction,
        *(None if number is None else int(number) for number in (episode.seed, episode.label)),
    )
    archive.writestr("episode.json", _HEADER.dump_json(header), zipfile.ZIP_STORED)


def _load(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as file:
        return read_npy(file)


def _read_rows(file: Path, key: str, rows: int, start: int, stop: int) -> np.ndarray:
    with zipfile.ZipFile(file) as archive:
        numbers = range(start // rows, (stop - 1) // rows + 1)
        parts = [_load(archive, f"observations/{key}/{n}")[max(0, start - n * rows) : stop - n * rows] for n in numbers]
    return np.concatenate(parts)


def _header_of(file: Path) -> _Header:
    with reading(file), zipfile.ZipFile(file) as archive:
        return _read_header(archive)


def _read_header(archive: zipfile.ZipFile) -> _Header:
    with archive.open("episode.json") as file:
        return _HEADER.validate_json(file.read(_MOST_HEADER_BYTES))


def _number(name: str) -> int | None:
    match = re.fullmatch(r"episode-([0-9]+)\.npz", name, re.IGNORECASE)
    return int(match[1]) if match else None


def _describe(about: About) -> dict[str, Any]:
    stated = {name: None if (space := getattr(about, name)) is None else spaces.to_json(space) for name in _SPACES}
    return {"format": VERSION, "fps": about.fps, "env": about.env, "classes": list(about.classes)} | stated


def _read_about(path: Path) -> About:
    with reading(path / MARKER):
        values = json.loads((path / MARKER).read_bytes())
        if values["format"] > VERSION:
            raise OneiroError(f"it has format {values['format']}, and this oneiro reads {VERSION}", "upgrade oneiro")
        observation_space, action_space = (values[name] and spaces.from_json(values[name]) for name in _SPACES)
        fps, env = values["fps"] and float(values["fps"]), values["env"] and dict(values["env"])
        return About("oneiro", fps, observation_space, action_space, env, tuple(map(str, values["classes"])))


def _require_same(path: Path, old: About, new: About) -> None:
    for name in ("env", *_SPACES, "classes"):
        if getattr(old, name) != getattr(new, name):
            raise OneiroError(
                f"{path} was recorded with another {name.replace('_', ' ')}",
                f"it has {getattr(old, name)}, and the new episodes have {getattr(new, name)}",
                "choose another --out",
            )

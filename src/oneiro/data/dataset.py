"""A dataset in any format, as a sequence of checked episodes."""

import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, expanded, suggest, warn
from oneiro.data.columns import Column, check_frame, is_image, pieces
from oneiro.data.places import PathLike
from oneiro.data.reading import About, DataError, Options, Reader, Summary, is_stray, listing, reading

_FORMATS = ("own", "lerobot", "minari", "rlds", "dreamer", "simulusion", "d4rl", "streams", "videos", "images")
"""Modules of `formats` with `recognise(path, options) -> Reader | None`, the most particular layouts first."""
MARKERS = ("oneiro.json", "meta/info.json", "data/metadata.json", "data/main_data.hdf5")
_TAKERS = {"split": ("lerobot", "rlds", "dreamer", "videos", "images"), "episode_length": ("d4rl", "streams")}
_KNOWN = (
    "oneiro reads its own folders, LeRobot, Minari, RLDS, D4RL, Dreamer and simulusion recordings, frames in HDF5 "
    "or .npy, and folders of videos or images"
)
_SAMPLED = 9
SKIP_FIX = "to go on without bad episodes, give --skip-bad, data.skip_bad=true or skip_bad=True"


class Dataset(Sequence[Episode]):
    """Episodes that are read from their files when they are asked for. Get one from `open_dataset`."""

    def __init__(self, path: Path, reader: Reader) -> None:
        self.path: Path = path
        self.about: About = reader.about
        """What is known of all its episodes."""
        self._reader = reader
        self._kept: Sequence[int] = range(len(reader))
        self.skipped: list[str] = []
        """Why each bad episode was left out."""

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r}, format={self.about.format!r}, episodes={len(self)})"

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        episode = self.lazy(index)
        return replace(episode, observations={key: column[:] for key, column in episode.observations.items()})

    def name(self, index: int) -> str:
        """Return the file that holds an episode."""
        return self._reader.name(self._kept[index])

    def lazy(self, index: int) -> Episode:
        """Return an episode whose observations are decoded only as they are sliced, as in `frames[100:200]`."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self.path} has {len(self):,} episodes, so none has the index {index}")
        with reading(name := self.name(index)):
            episode = self._reader.read(self._kept[index])
            _check(episode)
        return replace(episode, observations={key: _named(x, name) for key, x in episode.observations.items()})

    def summaries(self) -> list[Summary] | None:
        """Return every episode's length, and perhaps its return, if the format has an index of them."""
        if not hasattr(self._reader, "summaries"):
            return None
        with reading(self.path):
            summaries = self._reader.summaries()
        return summaries and [summaries[index] for index in self._kept]

    def faults(self) -> Iterator[tuple[int, str]]:
        """Decode everything. Yield each episode that is damaged, or unlike most others, with the cause."""
        alike: dict[str, list[int]] = {}
        for index in range(len(self)):
            try:
                episode = self.lazy(index)
                with reading(self.name(index)):
                    for key, column in arrays_of(episode):
                        for piece in pieces(column):
                            require_finite(key, piece)
            except DataError as error:
                yield index, str(error).splitlines()[0]
            else:
                alike.setdefault(form_of(episode), []).append(index)
        usual = max(alike, key=lambda form: len(alike[form]), default="")
        for form, indices in alike.items():
            yield from ((index, unlike(self.name(index), form, usual)) for index in indices if form != usual)

    def _skip_bad(self) -> None:
        faults = dict(sorted(self.faults()))
        self.skipped = list(faults.values())
        if len(faults) == len(self):
            raise OneiroError(f"every episode of {self.path} is bad", f"the first: {self.skipped[0]}")
        self._kept = [index for index in self._kept if index not in faults]
        warn_of_skips(self.skipped, len(self))


def open_dataset(
    path: PathLike,
    *,
    skip_bad: bool = False,
    split: str | None = None,
    episode_length: int | None = None,
    fps: float | None = None,
) -> Dataset:
    """Open a folder, a file or `hf://owner/name` in place, whatever its format.

    `skip_bad` reads everything once and leaves bad episodes out. `split` chooses among a dataset's named splits.
    `episode_length` cuts files that do not mark where episodes end. `fps` thins video files that are faster.
    """
    if fps is not None and (type(fps) not in (int, float) or not fps > 0):
        raise OneiroError(f"a video cannot be thinned to {fps!r} frames a second", "give a number above 0")
    if episode_length is not None and (type(episode_length) is not int or episode_length < 1):
        raise OneiroError(f"the episode length cannot be {episode_length!r}", "give a whole number of steps from 1")
    local, options = _descend(locate(path)), Options(split, episode_length, fps)
    with reading(local):
        found = ((name, import_module(f"oneiro.data.formats.{name}").recognise(local, options)) for name in _FORMATS)
        layout, reader = next(((name, reader) for name, reader in found if reader is not None), ("", None))
    if reader is None:
        names = [str(file.relative_to(local)) for file in listing(local, deep=True)[:3]]
        content = f"it holds {', '.join(names)}" if names else "it is empty" if local.is_dir() else ""
        raise OneiroError(f"{local} is in no known layout" + (f": {content}" if content else ""), _KNOWN)
    if not len(reader):
        raise OneiroError(f"{local} holds no episodes")
    for option, takers in _TAKERS.items():
        if getattr(options, option) is not None and layout not in takers:
            words = option.replace("_", " ")
            raise OneiroError(f"{local} is {reader.about.format}, which takes no {words}", "leave that setting out")
    if fps and (reader.about.fps or 0) > fps:
        warn(f"{local} keeps its {reader.about.fps:g} frames a second, since only plain video files are thinned")
    dataset = Dataset(local, reader)
    if skip_bad:
        dataset._skip_bad()
    return dataset


def locate(path: PathLike) -> Path:
    """Return where a dataset lies, after downloading it if it is on the Hub."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise OneiroError(f"the dataset cannot be {path!r}", "give a folder, a file or hf://owner/name")
    if (text := os.fspath(path)).startswith("hf://"):
        return import_module("oneiro.data.hub").download(text)
    local = expanded(text).absolute()
    if not local.exists():
        neighbours = [str(Path(text).with_name(entry.name)) for entry in local.parent.glob("*")]
        raise OneiroError(f"there is no dataset at {text}", suggest(text, neighbours, "check the path"))
    return local


def _descend(path: Path) -> Path:
    """Find a dataset that was unpacked a folder or two down, whose videos would otherwise pass for plain ones."""
    for depth in range(3 if path.is_dir() else 0):
        found = {file.parents[name.count("/")] for name in MARKERS for file in path.glob("*/" * depth + name)}
        found = {folder for folder in found if not any(map(is_stray, folder.relative_to(path).parts))}
        if len(found) > 1:
            names = ", ".join(sorted(str(folder.relative_to(path)) for folder in found)[:5])
            raise OneiroError(f"{path} holds several datasets: {names}", "name one, or use `oneiro data combine`")
        if found:
            return found.pop()
    return path


def frame_rates(dataset: Dataset) -> list[float]:
    """Return the frames a second of a sample of the episodes, in a format where those may differ."""
    return dataset._reader.rates() if hasattr(dataset._reader, "rates") else []


def typical(dataset: Dataset) -> Episode:
    """Return an episode of the form that is commonest among a few readable ones from all over the dataset."""
    alike: dict[str, list[Episode]] = {}
    faults, stride = [], max(1, len(dataset) // _SAMPLED)
    for index in sorted(range(len(dataset)), key=lambda index: index % stride):
        try:
            episode = dataset.lazy(index)
        except DataError as error:
            faults.append(str(error))
            continue
        alike.setdefault(form_of(episode), []).append(episode)
        if sum(map(len, alike.values())) == _SAMPLED:
            break
    if not alike:
        raise OneiroError(faults[0], "every other episode is bad too" * (len(faults) > 1))
    return max(alike.values(), key=len)[0]


def arrays_of(episode: Episode) -> list[tuple[str, Any]]:
    rewards = {} if episode.rewards is None else {"rewards": episode.rewards}
    return [*episode.observations.items(), *episode.flat_actions.items(), *rewards.items()]


def form_of(episode: Episode) -> str:
    """Describe all that the episodes of a dataset must share. Pictures may differ in size."""
    parts = (f"{key} {'(picture)' if is_image(x) else x.shape[1:]}" for key, x in arrays_of(episode))
    whole = [key for key, x in episode.flat_actions.items() if x.dtype.kind != "f"]
    return ", ".join(sorted(parts)) + (f", with whole numbers in {', '.join(sorted(whole))}" if whole else "")


def unlike(name: str, form: str, usual: str) -> str:
    return f"{name} has {form}, where other episodes have {usual}"


def require_finite(key: str, values: np.ndarray) -> None:
    if values.dtype.kind == "f" and not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise OneiroError(f"{key} holds NaN or infinity" + ", as float32 reads it" * bool(np.isfinite(values).all()))


def warn_of_skips(skipped: Sequence[str], kept: int) -> None:
    if skipped:
        warn(f"skipped {len(skipped):,} of {len(skipped) + kept:,} episodes as bad; the first: {skipped[0]}")


def _check(episode: Episode) -> None:
    if not episode.observations:
        raise OneiroError("it has no observations")
    for key, column in arrays_of(episode):
        if column.dtype.kind not in "biuf" or not column.shape:
            raise OneiroError(f"{key} is not an array of numbers with a row for each step")
        if is_image(column):
            check_frame(*column.shape[1:3])
    lengths, seen = [len(column) for _, column in arrays_of(episode)], len(episode.observations)
    if len(set(lengths[:seen])) > 1 or len(set(lengths[seen:])) > 1 or episode.rows - episode.steps not in (0, 1):
        counts = ", ".join(f"{key} {len(column):,}" for key, column in arrays_of(episode))
        raise OneiroError(f"its lengths do not agree: {counts}")
    if not episode.rows:
        raise OneiroError("it is empty")
    if episode.rewards is not None and len(episode.rewards.shape) != 1:
        raise OneiroError(f"its rewards have the shape {episode.rewards.shape}, not one number a step")


def _named(column: Any, name: str) -> Column:
    """Return a column of plain arrays, whose faults name their file."""

    def read(start: int, stop: int) -> np.ndarray:
        with reading(name):
            return np.require(np.asarray(column[start:stop]), requirements=["W"])

    return Column(tuple(column.shape), np.dtype(column.dtype), read)

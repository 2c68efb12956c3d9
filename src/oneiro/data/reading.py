"""What a format's reader provides, and how it finds files and names faults."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError

if TYPE_CHECKING:
    import gymnasium

_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "lost+found")


@dataclass(frozen=True)
class Options:
    """What a format may leave for the user to say."""

    split: str | None = None
    """Which of a dataset's named splits to read; by default `train`, or all where it has no such split."""
    episode_length: int | None = None
    """Where a file does not mark time limits, the steps after which an episode is cut."""
    fps: float | None = None
    """The most frames a second that are read from a video file."""


@dataclass(frozen=True)
class About:
    """What is known of a whole dataset."""

    format: str
    """Such as "LeRobot v2.1"."""
    fps: float | None = None
    observation_space: "gymnasium.Space | None" = None
    action_space: "gymnasium.Space | None" = None
    """Only where the files state them. Their leaves, as `FlatSpace` names them, are the episodes' keys."""
    env: dict[str, Any] | None = None
    """The environment that was recorded, as the `env` section of a recipe."""
    classes: tuple[str, ...] = ()


class Summary(NamedTuple):
    steps: int
    total_reward: float | None = None


class Reader(Protocol):
    """Opening one reads an index at most. A fault in one episode waits for `read`, so that it can be skipped.

    The optional `summaries()` returns every episode's `Summary` from the index, without reading the episodes, and
    `rates()` the frames a second of some of them, where those may differ.
    """

    @property
    def about(self) -> About: ...

    def __len__(self) -> int: ...

    def name(self, index: int) -> str:
        """Return the file that holds an episode, and its place there if it shares the file."""

    def read(self, index: int) -> Episode:
        """Return an episode whose large observations are `Column`s, not yet decoded."""


def listing(folder: Path, suffixes: Sequence[str] = (), *, deep: bool = False) -> list[Path]:
    """Return the files that end in one of these lower-case suffixes, or all. Numbers in names sort as numbers."""
    found: list[str] = []
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=_refuse, followlinks=True) if folder.is_dir() else ():
        if (identity := os.path.realpath(parent)) in visited:  # A link has led back here.
            folders.clear()
            continue
        visited.add(identity)
        folders[:] = sorted(name for name in folders if deep and not is_stray(name))
        names = (name for name in files if name.lower().endswith(tuple(suffixes) or "") and not is_stray(name))
        found += (f"{parent}{os.sep}{name}" for name in names)
    return [Path(path) for path in sorted(found, key=natural)]


def _refuse(error: OSError) -> None:
    raise DataError(f"cannot read {error.filename}: {error.strerror}")


def is_stray(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def natural(name: str) -> tuple[list[Any], str]:
    """A sorting key under which 2 comes before 10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", name.casefold()))], name


def inside(folder: Path, relative: str) -> Path:
    """Return the file that metadata names, unless that would leave the dataset's folder."""
    path = PureWindowsPath(relative)  # It knows both separators, and drives.
    if path.anchor or ".." in path.parts:
        raise OneiroError(f"the metadata in {folder} names {relative}, which is outside that folder", "mend the path")
    return folder.joinpath(*path.parts)


class DataError(OneiroError):
    """A fault whose message names its file."""


@contextlib.contextmanager
def reading(place: str | Path) -> Iterator[None]:
    """Name `place` in any error of the code inside, unless an inner `reading` has named a more exact one."""
    try:
        yield
    except DataError:
        raise
    except OneiroError as error:
        cause, *fixes = str(error).splitlines()
        raise DataError(f"cannot read {place}: {cause}", *fixes) from None
    except Exception as error:  # Each library has its own errors for a damaged file, and few name the file.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or str(error)
        raise DataError(f"cannot read {place}: {' '.join(cause.split()) or type(error).__name__}") from error

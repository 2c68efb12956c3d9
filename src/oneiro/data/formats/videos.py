"""A video file, or a folder of them at any depth. Each is an episode of frames alone."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data.columns import Column, piece_rows
from oneiro.data.formats.manifests import SPLITS, choose_splits
from oneiro.data.reading import About, Options, listing

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
_MOST_ASKED = 128
_EARLY = 0.05
"""The part of a tick by which a frame may come too soon, since its time is rounded."""


def recognise(path: Path, options: Options) -> "Videos | None":
    files = [path] if path.is_file() and path.suffix.lower() in SUFFIXES else listing(path, SUFFIXES, deep=True)
    if not files:
        return None
    folders = {file.relative_to(path).parts[0] for file in files if path not in (file, file.parent)}
    if options.split is not None or ("train" in folders and folders <= SPLITS):
        (split,) = choose_splits(folders, options.split)
        files = [file for file in files if file.is_relative_to(path / split)]
    return Videos(files, options.fps)


class Videos:
    """A `Reader`."""

    def __init__(self, files: list[Path], fps: float | None) -> None:
        self._files, self._fps = files, fps
        rate = next(_rates(files), None)
        self.about = About("videos", min(rate, fps) if rate and fps else rate)

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return str(self._files[index])

    def rates(self) -> list[float]:
        return list(_rates(self._files[:: -(-len(self) // _MOST_ASKED)]))

    def read(self, index: int) -> Episode:
        from oneiro.data.formats.footage import survey

        footage = survey(self._files[index])
        frames = footage.column(0, len(footage))
        return Episode({"image": _thinned(frames, footage.stamps * footage.tick, self._fps) if self._fps else frames})


def _rates(files: list[Path]) -> Iterator[float]:
    from oneiro.data.formats.footage import frame_rate

    for file in files:
        with contextlib.suppress(OneiroError):  # Reading that episode names the fault.
            yield from filter(None, [frame_rate(file)])


def _thinned(frames: Column, seconds: np.ndarray, fps: float) -> Column:
    """Keep the first frame that is shown in each tick of a slower clock."""
    kept = np.unique(np.floor((seconds - seconds[0]) * fps + _EARLY), return_index=True)[1]

    def read(start: int, stop: int) -> np.ndarray:
        wanted, parts = kept[start:stop], []
        # The frames between are decoded too, so no more than a piece of them is held at once.
        for group in np.split(wanted, np.flatnonzero(np.diff(wanted // piece_rows(frames))) + 1):
            parts.append(frames[group[0] : group[-1] + 1][group - group[0]])
        return np.concatenate(parts)

    return Column((len(kept), *frames.shape[1:]), frames.dtype, read)

"""A video file, or a folder of them at any depth. Each is an episode of frames alone."""

import contextlib
from pathlib import Path

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError
from oneiro.data.formats.manifests import SPLITS, choose_splits
from oneiro.data.reading import About, Options, listing

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")


def recognise(path: Path, options: Options) -> "Videos | None":
    files = [path] if path.is_file() and path.suffix.lower() in SUFFIXES else listing(path, SUFFIXES, deep=True)
    if not files:
        return None
    folders = {file.relative_to(path).parts[0] for file in files if path not in (file, file.parent)}
    if options.split is not None or ("train" in folders and folders <= SPLITS):
        (split,) = choose_splits(folders, options.split)
        files = [file for file in files if file.is_relative_to(path / split)]
    return Videos(files)


class Videos:
    """A `Reader`."""

    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self.about = About("videos", _first_rate(files))

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return str(self._files[index])

    def read(self, index: int) -> Episode:
        from oneiro.data.formats.footage import survey

        footage = survey(self._files[index])
        return Episode({"image": footage.column(0, len(footage))})


def _first_rate(files: list[Path]) -> float | None:
    from oneiro.data.formats.footage import frame_rate

    for file in files:
        with contextlib.suppress(OneiroError):  # Reading that episode names the fault.
            return frame_rate(file)
    return None

"""Dreamer's .npz files. DreamerV2 and dreamerv3-torch write one an episode, and DreamerV3 writes chunks."""

import re
from pathlib import Path

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, suggest
from oneiro.data.formats import npz
from oneiro.data.formats.dreamer_chunks import CHUNK_NAME, Chunks
from oneiro.data.formats.dreamer_rows import Rows, read_rows
from oneiro.data.formats.finding import files_at, warn_of_others
from oneiro.data.reading import About, Options

_EPISODE_NAME = re.compile(r"[0-9]{8}T[0-9]{6}-[0-9a-f]{32}-[0-9]+")
_FILES_TRIED = 8


def recognise(path: Path, options: Options) -> "Episodes | Chunks | None":
    files = files_at(path, [".npz"])
    if not any(map(_has_dreamers_name, files)) and not any(map(_has_dreamers_keys, files[:_FILES_TRIED])):
        return None
    files = _of_split(path, files, options.split)
    # A file without keys is damaged, and stays so that its fault is named.
    others = {file for file in files if not (_has_dreamers_name(file) or _has_dreamers_keys(file, damaged=True))}
    warn_of_others(sorted(others), "Dreamer's recordings")
    files = [file for file in files if file not in others]
    if not any(CHUNK_NAME.fullmatch(file.stem) for file in files) and not any(
        "stepid" in npz.keys_of(file) for file in files[:_FILES_TRIED]
    ):
        return Episodes(files)
    if episode := next((file for file in files if _EPISODE_NAME.fullmatch(file.stem)), None):
        raise OneiroError(
            f"it mixes DreamerV3's chunks with whole episodes, such as {episode.name}", "give each kind its own folder"
        )
    return Chunks(files)


class Episodes:
    """A `Reader`. A row holds an observation, and the action and reward that led to it."""

    about = About("Dreamer episodes")

    def __init__(self, files: list[Path]) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return str(self._files[index])

    def read(self, index: int) -> Episode:
        rows = read_rows(file := self._files[index])
        if not _EPISODE_NAME.fullmatch(file.stem):
            _require_padding(rows)
        if rows.is_chunk:
            raise OneiroError("it is a chunk of DreamerV3's among whole episodes", "give each kind its own folder")
        terminated = bool(rows.terminal[-1])
        return Episode(rows.observations, rows.action[1:], rows.reward[1:], terminated, not terminated)


def _require_padding(rows: Rows) -> None:
    """Other tools use the same keys with the padding last, and only the first row tells them apart."""
    if not rows.is_chunk and (rows.action[:1].any() or rows.reward[0]):
        raise OneiroError(
            "it has Dreamer's keys, but its first action and reward are not Dreamer's zero padding",
            "if a row holds the action taken from its observation, name the arrays `frames`, `actions` and `rewards`",
        )


def _has_dreamers_name(file: Path) -> bool:
    return bool(_EPISODE_NAME.fullmatch(file.stem) or CHUNK_NAME.fullmatch(file.stem))


def _has_dreamers_keys(file: Path, *, damaged: bool = False) -> bool:
    if not (keys := npz.keys_of(file)):
        return damaged
    return {"action", "reward"} <= keys and not keys.isdisjoint(("is_first", "is_last", "is_terminal", "discount"))


def _of_split(path: Path, files: list[Path], split: str | None) -> list[Path]:
    """A run's folder keeps evaluation apart, in `eval_episodes`, `eval_eps` or `eval_replay`."""
    splits: dict[str, list[Path]] = {}
    depth = len(path.parts)
    for file in files:
        is_held_out = any(folder.startswith("eval_") for folder in file.parts[depth:-1])
        splits.setdefault("eval" if is_held_out else "train", []).append(file)
    if split is not None and split not in splits:
        raise OneiroError(f"it has no split {split}", suggest(split, splits))
    return splits.get(split or "train", files)

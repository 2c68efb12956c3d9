"""simulusion's folders, and plain folders like them: one .npz file an episode, and perhaps `meta.json`."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.data.columns import pieces
from oneiro.data.formats.finding import file_named, files_at, warn_of_others
from oneiro.data.formats.frames import as_frames, frame_shape
from oneiro.data.formats.manifests import read_json
from oneiro.data.formats.npz import Archive, keys_of
from oneiro.data.formats.slicing import per_step
from oneiro.data.reading import About, DataError, Options, listing, reading

VERSION = 1
_FORMAT = "simulusion-episodes"
_FRAME_KEYS = ("frames", "obs", "observations")
_WITHOUT_ACTIONS = (".npy", ".mp4", ".avi", ".mov", ".mkv", ".webm")
_COMPANIONS = ("", ".npz", ".json", ".md", ".txt", ".yaml", ".yml", ".csv")
_TERMINATED = ("terminated", "terminals", "terminations", "dones", "done")
_TRUNCATED = ("truncated", "truncations", "timeouts")
_READ = ("actions", "rewards", "language", "action", "reward", "is_first", *_TERMINATED, *_TRUNCATED)
_FILES_TRIED = 8
_FILES_SEARCHED = 256


def recognise(path: Path, options: Options) -> "Folder | None":
    if not (files := files_at(path, [".npz"])):
        return None
    keys = set().union(*map(keys_of, files[:_FILES_TRIED]))
    # Damaged files have no keys. They are ours to name, unless the folder is for something else.
    if keys.isdisjoint(_FRAME_KEYS) and (
        keys or any(file.suffix.lower() not in _COMPANIONS for file in listing(path, deep=True))
    ):
        return None
    warn_of_others(listing(path, _WITHOUT_ACTIONS, deep=True), ".npz episodes")
    main = next((key for key in _FRAME_KEYS if key in keys), None)
    if unread := sorted(key for key in keys if key not in (main, *_READ) and not key.startswith(("frames.", "obs."))):
        warn(f"the arrays {', '.join(unread)} in {path} are left out; further observations are named obs.NAME")
    return Folder(files, file_named(path if path.is_dir() else path.parent, "meta.json"))


class Folder:
    """A `Reader`."""

    def __init__(self, files: list[Path], meta: Path | None) -> None:
        self._files = files
        self.about = About(".npz episodes") if meta is None else _read_about(meta, files)

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return str(self._files[index])

    def read(self, index: int) -> Episode:
        with Archive(self._files[index]) as archive:
            observations = _observations(archive)
            rows = len(next(iter(observations.values())))
            actions = archive.array("actions") if "actions" in archive.keys else None
            rewards = per_step("rewards", archive.array("rewards")) if "rewards" in archive.keys else None
            lengths = {array.shape[:1] for array in (actions, rewards) if array is not None}
            _require_known_alignment(archive.keys, has_final_observation=(rows,) not in lengths)
            if actions is not None and rewards is not None and lengths == {(rows,), (rows - 1,)}:
                actions, rewards = actions[: rows - 1], rewards[: rows - 1]
            ending = _flag(archive, rows, *_TERMINATED), _flag(archive, rows, *_TRUNCATED)
            return Episode(observations, actions, rewards, *ending, _language(archive))


def _observations(archive: Archive) -> dict[str, Any]:
    if (main := next((key for key in _FRAME_KEYS if key in archive.keys), None)) is None:
        raise OneiroError(f"it has none of the arrays {', '.join(_FRAME_KEYS)}")
    observations = {}
    for key in [main, *(key for key in archive.keys if key.startswith(("frames.", "obs.")))]:
        column = archive.column(key)
        if not column.shape or column.dtype.kind not in "biuf":
            raise OneiroError(f"{key} is not an array of numbers with a row for each step")
        if key.startswith("obs.") or frame_shape(column.shape[1:]) is None:
            observations["obs" if key == "observations" else key] = column
        else:
            is_scaled = column.dtype != np.uint8 and all(piece.max() <= 1 for piece in pieces(column))
            observations["frames" if key == main else key] = as_frames(column, 1 if is_scaled else 255)
    return observations


def _require_known_alignment(keys: list[str], *, has_final_observation: bool) -> None:
    """Dreamer pads the first row and most others the last, so a guess would shift every action by a step."""
    unknown: list[str] = [key for key in ("action", "reward") if key in keys and f"{key}s" not in keys]
    if not has_final_observation and "is_first" in keys:
        unknown.append("is_first")
    if unknown:
        raise OneiroError(
            f"it has Dreamer's key {unknown[0]}, so a row's action may come before its observation or after it",
            "keep Dreamer's files in their own folder; otherwise store `actions` and `rewards`, and no `is_first`",
        )


def _flag(archive: Archive, rows: int, *names: str) -> bool:
    if (name := next((name for name in names if name in archive.keys), None)) is None:
        return False
    if not (stored := archive.array(name)).shape:
        return bool(stored)
    flags = per_step(name, stored).astype(bool)
    if len(flags) not in (rows - 1, rows):
        raise OneiroError(f"its lengths do not agree: {name} has {len(flags):,} rows, and the observations {rows:,}")
    steps = flags[: rows - 1]  # A further row may be padding.
    if (steps[:-1] > steps[1:]).any():
        raise OneiroError(f"{name} is set at step {flags.argmax():,}, but the file goes on", "store one episode a file")
    return bool(flags.any())


def _language(archive: Archive) -> str | None:
    if "language" not in archive.keys:
        return None
    text = next(archive.array("language").flat, "")
    return (text.decode() if isinstance(text, bytes) else str(text)) or None


def _read_about(file: Path, episodes: list[Path]) -> About:
    meta = read_json(file)
    if meta.get("format") not in (None, _FORMAT):
        return About(".npz episodes")
    with reading(file):
        if (version := meta.get("version") or VERSION) > VERSION:
            raise OneiroError(f"it has version {version}, and this oneiro reads {VERSION}", "upgrade oneiro")
        if (fps := float(meta["fps"]) if meta.get("fps") else None) and not 0 < fps < math.inf:
            raise OneiroError(f"its fps cannot be {fps}")
        name = "simulusion" if meta.get("format") else ".npz episodes"
        return About(name, fps, action_space=_action_space(meta, episodes))


def _action_space(meta: dict[str, Any], episodes: list[Path]) -> spaces.Space | None:
    kind, size, low, high = (meta.get(f"action_{name}") for name in ("kind", "dim", "low", "high"))
    if kind == "continuous" and low is not None and high is not None:
        return spaces.Box(np.array(low, np.float32, ndmin=1), np.array(high, np.float32, ndmin=1))
    # The writer fills in the largest action seen plus one, so only a count beyond that is known to be the true one.
    if (
        kind == "discrete"
        and size
        and not any(_largest_action(file) >= size - 1 for file in episodes[:_FILES_SEARCHED])
    ):
        return spaces.Discrete(size)
    return None


def _largest_action(file: Path) -> int:
    with contextlib.suppress(DataError), reading(file), Archive(file) as archive:
        return int(archive.array("actions").max())
    return -1

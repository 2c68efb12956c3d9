"""Minari 0.4 and 0.5: `data/metadata.json`, and the episodes in HDF5, Arrow or Parquet."""

import math
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.core.spaces import FlatSpace
from oneiro.data.columns import Column
from oneiro.data.formats import hdf5
from oneiro.data.formats.finding import file_named
from oneiro.data.formats.manifests import MOST_JSON_BYTES, read_json
from oneiro.data.formats.minari_arrow import Arrow
from oneiro.data.formats.minari_hdf5 import Hdf5
from oneiro.data.formats.minari_metadata import parse_env, parse_space
from oneiro.data.formats.pictures import decode_picture
from oneiro.data.formats.slicing import window
from oneiro.data.reading import About, DataError, Options, Summary, reading

MAIN_FILE = "main_data.hdf5"
_TABLES = ("arrow", "parquet")


class Container(Protocol):
    kind: str
    numbers: set[int]
    """The episodes that are there."""

    def name(self, number: int) -> str: ...

    def read(self, number: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the columns without filler, by paths such as `observations/0`, and the episode's metadata.

        A column of text has the dtype `str`, and one of encoded pictures `object`.
        """

    def summaries(self) -> list[Summary]: ...


def recognise(path: Path, options: Options) -> "Recording | None":
    if not path.is_dir():
        is_hdf5 = path.suffix.lower() in hdf5.SUFFIXES
        if path.name.lower() == MAIN_FILE or (is_hdf5 and "episode_0" in hdf5.top_names(path)):
            return _open(path.parent, path, file_named(path.parent, "metadata.json"))
        return None
    for folder in (path / "data", path):
        main, metadata = file_named(folder, MAIN_FILE), file_named(folder, "metadata.json")
        if main or _table_kind(folder) or (metadata and _mentions_minari(metadata)):
            return _open(folder, main, metadata)
    return None


class Recording:
    """A `Reader`."""

    def __init__(self, container: Container, metadata: dict[str, Any], source: Path) -> None:
        self._container, self._source = container, source
        observation_space, action_space = (parse_space(metadata.get(f"{x}_space")) for x in ("observation", "action"))
        fps, env = float(metadata["fps"]) if metadata.get("fps") else None, parse_env(metadata.get("env_spec"))
        self.about = About(f"Minari ({container.kind})", fps, observation_space, action_space, env)
        self._observed, self._acted = _leaves("observations", observation_space), _leaves("actions", action_space)
        self._total_steps = None if metadata.get("total_steps") is None else int(metadata["total_steps"])
        found = len(container.numbers)
        stated = int(metadata.get("total_episodes", found))
        # A few missing episodes are faults of their own, which can be skipped.
        self._count = max(stated, max(container.numbers, default=-1) + 1)
        disagreement = f"states {stated:,} episodes, but the files hold {found:,}"
        if self._count > 2 * found:
            raise OneiroError(f"it {disagreement}", "copy or download the dataset again, or mend total_episodes")
        if stated < self._count:
            warn(f"{source} {disagreement}; all are read")

    def __len__(self) -> int:
        return self._count

    def name(self, index: int) -> str:
        return self._container.name(index)

    def summaries(self) -> list[Summary] | None:
        if len(self._container.numbers) < len(self):
            return None
        try:
            with reading(self._source):
                summaries = self._container.summaries()
        except DataError:
            return None  # Reading episode by episode names the fault, or skips it.
        if self._total_steps not in (None, steps := sum(summary.steps for summary in summaries)):
            warn(f"{self._source} states {self._total_steps:,} steps, but its episodes state {steps:,}")
        return summaries

    def read(self, index: int) -> Episode:
        if index not in self._container.numbers:
            found = len(self._container.numbers)
            raise OneiroError(f"it is missing: there should be {len(self):,} episodes, but the files hold {found:,}")
        columns, details = self._container.read(index)
        steps = _count_steps(columns, details)
        observations = _select(columns, "observations", self._observed, "obs")
        if details.get("final_observation_repeated"):
            observations = {key: window(column, 0, steps) for key, column in observations.items()}
        actions = {key: column[:] for key, column in _select(columns, "actions", self._acted, "").items()}
        terminated, truncated = (bool(columns[name][-1:].any()) for name in ("terminations", "truncations"))
        seed = int(text) if (text := str(details.get("seed"))).isdecimal() else None
        return Episode(
            observations,
            actions.get("", actions or None),
            columns["rewards"],
            terminated,
            truncated,
            instruction=_instruction(columns, details),
            seed=seed,
        )


def _open(folder: Path, main: Path | None, metadata_file: Path | None) -> Recording:
    metadata = read_json(metadata_file) if metadata_file else {}
    with reading(source := metadata_file or main or folder):
        kind = metadata.get("data_format") or ("hdf5" if main else _table_kind(folder)) or "hdf5"
        if kind in _TABLES:
            return Recording(Arrow(folder, f".{kind}"), metadata, source)
        if kind != "hdf5":
            raise OneiroError(f"its data_format is {kind}, not hdf5, arrow or parquet")
        if main is None:
            raise DataError(f"cannot read {folder / MAIN_FILE}: the file is missing")
        container = Hdf5(main)
        return Recording(container, container.attributes | metadata, source)  # Minari 0.4 has only attributes.


def _table_kind(folder: Path) -> str | None:
    if not (first := folder / "0").is_dir():
        return None
    return next((kind for kind in _TABLES if file_named(first, f"part-0.{kind}")), None)


def _mentions_minari(metadata: Path) -> bool:
    with metadata.open("rb") as file:
        return b'"minari_version"' in file.read(min(MOST_JSON_BYTES, metadata.stat().st_size))


def _leaves(part: str, space: spaces.Space | None) -> dict[str, spaces.Space] | None:
    """Return a space's leaves by the paths of their columns."""
    if space is None:
        return None
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return {part: space}
    return {f"{part}/{key}": leaf for key, leaf in FlatSpace(space, part).leaves.items()}


def _count_steps(columns: dict[str, Any], details: dict[str, Any]) -> int:
    steps = len(columns["rewards"])
    if any(len(column) != steps + path.startswith("observations") for path, column in columns.items()):
        counts = ", ".join(f"{path} {len(column):,}" for path, column in columns.items())
        raise OneiroError(f"its lengths do not agree: {counts}")
    if (stated := int(details.get("total_steps", steps))) != steps:
        raise OneiroError(f"it states {stated:,} steps, but holds {steps:,}")
    return steps


def _select(columns: dict[str, Any], part: str, leaves: dict[str, spaces.Space] | None, unnamed: str) -> dict[str, Any]:
    """Return the observations or the actions by key, in the shapes of their space if there is one."""
    if leaves is None:
        stored = {path: x for path, x in columns.items() if path.partition("/")[0] == part and x.dtype.kind != "U"}
        chosen = {path: _shaped(path, column, _stored_shape(column)) for path, column in stored.items()}
    else:
        if missing := [path for path in leaves if path not in columns]:
            raise OneiroError(f"it lacks {missing[0]}, which its space promises")
        chosen = {path: _shaped(path, columns[path], leaf.shape or ()) for path, leaf in leaves.items()}
    return {path.partition("/")[2] or unnamed: column for path, column in chosen.items()}


def _stored_shape(column: Any) -> tuple[int, ...]:
    return decode_picture(bytes(column[:1][0])).shape if column.dtype.hasobject else column.shape[1:]


def _shaped(path: str, column: Any, shape: tuple[int, ...]) -> Column:
    # Only the stored form tells JPEG from raw frames, and JPEG files of one length make a plain table of bytes.
    is_table = column.dtype == np.uint8 and len(column.shape) == 2 and len(shape) in (2, 3)
    if column.dtype.hasobject or (is_table and (column.shape[1] != math.prod(shape) or _is_jpeg(column[:1]))):
        return Column((len(column), *shape), np.dtype(np.uint8), partial(_decode, path, column, shape))
    if math.prod(column.shape[1:]) != math.prod(shape) or (
        len(column.shape) > 2 and _sides(column.shape[1:]) != _sides(shape)
    ):
        raise OneiroError(f"{path} has rows of shape {column.shape[1:]}, but its space has {shape}")
    return Column((len(column), *shape), column.dtype, lambda start, stop: column[start:stop].reshape(-1, *shape))


def _sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]


def _is_jpeg(rows: np.ndarray) -> bool:
    return rows.tobytes().startswith(b"\xff\xd8\xff\xe0\x00\x10JFIF")


def _decode(path: str, column: Any, shape: tuple[int, ...], start: int, stop: int) -> np.ndarray:
    frames = np.empty((stop - start, *shape), np.uint8)
    for row, content in enumerate(column[start:stop]):
        if _sides((frame := decode_picture(bytes(content))).shape) != _sides(shape):
            raise OneiroError(f"frame {start + row:,} of {path} has the shape {frame.shape}, but its space has {shape}")
        frames[row] = frame.reshape(shape)
    return frames


def _instruction(columns: dict[str, Any], details: dict[str, Any]) -> str | None:
    """Return the first row of a text observation, preferring one whose name says that it is the task."""
    texts = [path for path, column in columns.items() if path.startswith("observations") and column.dtype.kind == "U"]
    texts.sort(key=lambda path: (not path.endswith(("mission", "instruction", "task")), path))
    text = columns[texts[0]][:1][0] if texts else details.get("instruction")
    return (text.decode() if isinstance(text, bytes) else str(text)) if text else None

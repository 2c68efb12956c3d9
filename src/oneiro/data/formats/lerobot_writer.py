"""Write LeRobot v3.0, a few megabytes at a time."""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.core.extras import import_extra
from oneiro.data.columns import is_image, piece_rows
from oneiro.data.dataset import Dataset, form_of, require_finite, unlike
from oneiro.data.formats.lerobot import INFO
from oneiro.data.formats.lerobot_statistics import Statistics
from oneiro.data.formats.video_writer import distinct, file_names
from oneiro.data.reading import reading
from oneiro.data.video import USUAL_RATE, Encoder, as_rgb, pixel_format

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH, _EPISODES_PATH = f"data/{_FILE}.parquet", f"meta/episodes/{_FILE}.parquet"
_VIDEO_PATH = f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_A_CHUNK = 1000
_EPISODES_A_FILE = 1000
_DATA_MEGABYTES, _VIDEO_MEGABYTES = 100, 200
_VIDEO_SECONDS = 1000
"""LeRobot compares times as float32 to within 0.1 ms, which fails further into a file."""


def write(dataset: Dataset, out: Path) -> None:
    with ExitStack() as files:
        writer = _Writer(dataset, out, files)
        for index in range(len(dataset)):
            writer.append(index)
        writer.finish()
    if writer.losses:
        warn(f"LeRobot cannot hold everything in {dataset.path}: {'; '.join(writer.losses)}")


class _Writer:
    def __init__(self, dataset: Dataset, out: Path, files: ExitStack) -> None:
        self._dataset, self._out = dataset, out
        self.losses: dict[str, None] = {}
        self._fps = max(1, round(dataset.about.fps or USUAL_RATE))
        if dataset.about.fps and not math.isclose(self._fps, dataset.about.fps):
            self._lose(f"{dataset.about.fps:.4g} frames a second became {self._fps}")
        first = dataset.lazy(0)
        self._form, self._names = form_of(first), _feature_names(first.observations)
        self._cameras = {
            self._names[key]: files.enter_context(closing(_Camera(out, self._names[key], x.shape[1:3], self._fps)))
            for key, x in first.observations.items()
            if is_image(x)
        }
        self._data = files.enter_context(closing(_DataFiles(out)))
        self._features = {name: camera.feature() for name, camera in self._cameras.items()}
        self._totals: dict[str, Statistics] = {}
        self._tasks: dict[str, int] = {}
        self._entries: list[dict[str, Any]] = []
        self._episodes = self._frames = 0

    def append(self, index: int) -> None:
        episode = self._dataset.lazy(index)
        if (form := form_of(episode)) != self._form:
            raise OneiroError(unlike(self._dataset.name(index), form, self._form), "convert them separately")
        length = episode.rows if episode.actions is None and episode.rewards is None else episode.steps
        if not length:
            self._lose("episodes without a step were left out")
            return
        if length < episode.rows:
            self._lose("each episode's final observation was left out")
        classes = self._dataset.about.classes
        task = episode.instruction or (classes[episode.label] if classes and episode.label is not None else "")
        columns = {self._names[key]: column for key, column in episode.observations.items()}
        columns |= self._outcomes(episode, length) | self._bookkeeping(task, length)
        entry = {"episode_index": self._episodes, "tasks": [task], "length": length} | self._data.begin()
        entry |= {"dataset_from_index": self._frames, "dataset_to_index": self._frames + length}
        for camera in self._cameras.values():
            entry |= camera.begin(length)
        statistics = {name: Statistics(is_camera=name in self._cameras) for name in columns}
        for name, piece in self._write_rows(index, columns, length):
            statistics[name].add(piece)
            if name not in self._totals:
                self._totals[name] = Statistics(is_camera=name in self._cameras)
            self._totals[name].add(piece)
        entry |= {f"stats/{name}/{kind}": x for name, each in statistics.items() for kind, x in each.result().items()}
        self._entries.append(entry | _prefixed("meta/episodes", _place(self._episodes // _EPISODES_A_FILE)))
        self._episodes, self._frames = self._episodes + 1, self._frames + length
        if len(self._entries) == _EPISODES_A_FILE:
            self._write_entries()

    def finish(self) -> None:
        if not self._episodes:
            raise OneiroError(f"no episode of {self._dataset.path} has a step, so LeRobot cannot hold any")
        self._write_entries()
        _write_tasks(self._out / "meta/tasks.parquet", list(self._tasks))
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": self._episodes,
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_A_CHUNK,
            "data_files_size_in_mb": _DATA_MEGABYTES,
            "video_files_size_in_mb": _VIDEO_MEGABYTES,
            "fps": self._fps,
            "splits": {"train": f"0:{self._episodes}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH if self._cameras else None,
            "features": self._features,
        }
        statistics = {name: total.result() for name, total in self._totals.items()}
        for name, content in ("meta/stats.json", statistics), (INFO, info):
            (self._out / name).write_text(json.dumps(content, indent=4) + "\n")

    def _lose(self, what: str) -> None:
        self.losses[what] = None

    def _outcomes(self, episode: Episode, length: int) -> dict[str, np.ndarray]:
        columns = {}
        if isinstance(episode.actions, dict):
            self._lose("the parts of the action were joined into one vector")
            parts = {key: part.reshape(length, -1) for key, part in sorted(episode.actions.items())}
            columns["action"] = np.concatenate(list(parts.values()), 1, dtype=np.float32)
            names = [f"{key}_{place}" for key, part in parts.items() for place in range(part.shape[1])]
            self._features.setdefault("action", _feature(columns["action"]) | {"names": names})
        elif episode.actions is not None:
            columns["action"] = episode.actions
        if episode.rewards is not None:
            columns["next.reward"] = episode.rewards.astype(np.float32)
        # The usual `next.success` would call a fall a success, so a true end has a column of its own.
        terminated, truncated = bool(episode.terminated), bool(episode.truncated)
        flags = {"next.done": terminated or truncated, "next.terminated": terminated, "next.truncated": truncated}
        return columns | {name: (np.arange(length) == length - 1) & flag for name, flag in flags.items()}

    def _bookkeeping(self, task: str, length: int) -> dict[str, np.ndarray]:
        rows = np.arange(length, dtype=np.int64)
        return {
            "timestamp": (rows / self._fps).astype(np.float32),
            "frame_index": rows,
            "episode_index": np.full_like(rows, self._episodes),
            "index": self._frames + rows,
            "task_index": np.full_like(rows, self._tasks.setdefault(task, len(self._tasks))),
        }

    def _write_rows(self, index: int, columns: dict[str, Any], length: int) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each piece as it is stored."""
        for name, camera in self._cameras.items():
            if columns[name].shape[1:3] != camera.size:
                self._lose(f"{name} was resized to the first episode's {camera.size[1]} × {camera.size[0]}")
            if columns[name].shape[3:] == (4,):
                self._lose(f"the fourth channel of {name} was left out")
            for rows in _slices(length, min(piece_rows(columns[name]), camera.piece_rows)):
                yield name, camera.add(columns[name][rows])
        plain = {name: column for name, column in columns.items() if name not in self._cameras}
        dtypes = {name: self._features.setdefault(name, _feature(x))["dtype"] for name, x in plain.items()}
        for rows in _slices(length, min(map(piece_rows, plain.values()))):
            with reading(self._dataset.name(index)):
                table = {name: x[rows].astype(dtypes[name], casting="same_kind") for name, x in plain.items()}
                for name, piece in table.items():
                    require_finite(name, piece)
            self._data.add(table)
            yield from table.items()

    def _write_entries(self) -> None:
        if self._entries:
            file = _new_file(self._out, _EPISODES_PATH, (self._episodes - 1) // _EPISODES_A_FILE)
            table = import_extra("pyarrow", "data").Table.from_pylist(self._entries)
            import_extra("pyarrow.parquet", "data").write_table(table, str(file))
            self._entries = []


class _DataFiles:
    """The rows of successive episodes. A file that is full is closed between two of them."""

    def __init__(self, out: Path) -> None:
        self._out, self._number, self._episodes, self._bytes = out, 0, 0, 0
        self._arrow, self._parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
        self._file: Any = None

    def begin(self) -> dict[str, int]:
        if self._bytes >= _DATA_MEGABYTES * 2**20 or self._episodes == _EPISODES_A_FILE:
            self.close()
            self._number, self._episodes, self._bytes = self._number + 1, 0, 0
        self._episodes += 1
        return _prefixed("data", _place(self._number))

    def add(self, columns: dict[str, np.ndarray]) -> None:
        table = self._arrow.table({name: self._nested(values) for name, values in columns.items()})
        if self._file is None:
            self._file = self._parquet.ParquetWriter(str(_new_file(self._out, _DATA_PATH, self._number)), table.schema)
        self._file.write_table(table)
        self._bytes += table.nbytes

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _nested(self, values: np.ndarray) -> Any:
        array = self._arrow.array(values.ravel())
        for side in () if values.shape[1:] == (1,) else reversed(values.shape[1:]):
            array = self._arrow.FixedSizeListArray.from_arrays(array, side)
        return array


class _Camera:
    """One camera's frames of successive episodes. A file that is full is closed between two of them."""

    def __init__(self, out: Path, name: str, size: tuple[int, ...], fps: int) -> None:
        self._out, self._name, self.size, self._fps = out, name, size, fps
        self.piece_rows = max(1, 2**20 // math.prod(size))
        self._number = 0
        self._encoder = self._open()

    def feature(self) -> dict[str, Any]:
        height, width = self.size
        video = {"height": height, "width": width, "codec": "h264", "pix_fmt": pixel_format(height, width)}
        video |= {"is_depth_map": False, "fps": self._fps, "channels": 3}
        details = {f"video.{name}": value for name, value in video.items()} | {"has_audio": False}
        return {"dtype": "video", "shape": [*self.size, 3], "names": ["height", "width", "channels"], "info": details}

    def begin(self, length: int) -> dict[str, Any]:
        is_long = self._encoder.frames + length > _VIDEO_SECONDS * self._fps
        if self._encoder.frames and (is_long or self._encoder.bytes >= _VIDEO_MEGABYTES * 2**20):
            self.close()
            self._number += 1
            self._encoder = self._open()
        start = self._encoder.frames
        times = {"from_timestamp": start / self._fps, "to_timestamp": (start + length) / self._fps}
        return _prefixed(f"videos/{self._name}", _place(self._number) | times)

    def add(self, piece: np.ndarray) -> np.ndarray:
        """Return the frames as they were given to the encoder."""
        frames = [as_rgb(frame) for frame in piece]
        if piece.shape[1:3] != self.size:
            frames = [np.asarray(Image.fromarray(frame).resize((self.size[1], self.size[0]))) for frame in frames]
        for frame in frames:
            self._encoder.add(frame)
        return np.stack(frames)

    def close(self) -> None:
        self._encoder.close()

    def _open(self) -> Encoder:
        file = _new_file(self._out, _VIDEO_PATH, self._number, video_key=self._name)
        return Encoder(file, self._fps, is_for_training=True)


def _feature_names(observations: dict[str, Any]) -> dict[str, str]:
    """LeRobot's policies look for `observation.state` and `observation.images.<camera>`."""
    names = file_names(sorted(observations))
    vectors = [key for key in names if not is_image(observations[key])]
    for key, name in names.items():
        if not name.startswith("observation."):
            is_state = vectors == [key] and len(observations[key].shape) <= 2
            names[key] = "observation." + ("state" if is_state else name if key in vectors else f"images.{name}")
    return distinct(names)


def _feature(column: Any) -> dict[str, Any]:
    dtype = "float32" if column.dtype == np.float16 else column.dtype.name
    return {"dtype": dtype, "shape": list(column.shape[1:]) or [1], "names": None}


def _write_tasks(file: Path, tasks: list[str]) -> None:
    """LeRobot reads this through pandas, and expects the text to be the index."""
    kinds = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, (kind, dtype) in kinds.items()
    ]
    pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})
    content = {"task_index": list(range(len(tasks))), "task": tasks}
    table = import_extra("pyarrow", "data").table(content, metadata={"pandas": pandas})
    import_extra("pyarrow.parquet", "data").write_table(table, str(file))


def _slices(length: int, rows: int) -> Iterator[slice]:
    return (slice(start, min(start + rows, length)) for start in range(0, length, rows))


def _place(number: int) -> dict[str, Any]:
    return dict(zip(("chunk_index", "file_index"), divmod(number, _FILES_A_CHUNK), strict=True))


def _prefixed(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def _new_file(out: Path, template: str, number: int, **fields: str) -> Path:
    file = out / template.format(**_place(number), **fields)
    file.parent.mkdir(parents=True, exist_ok=True)
    return file

"""LeRobot v2.0, v2.1 and v3.0: rows in Parquet, with cameras in videos or as pictures among the rows."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.episode import Episode
from oneiro.core.errors import OneiroError, warn
from oneiro.core.extras import import_extra
from oneiro.data.columns import Column
from oneiro.data.formats.lerobot_index import Entry, IndexV2, IndexV3, Place
from oneiro.data.formats.lerobot_tables import Tables, numbers
from oneiro.data.formats.manifests import choose_splits, fill, read_json
from oneiro.data.reading import About, Options, Summary, inside, reading

INFO = "meta/info.json"
_INDEXES: dict[str, type[IndexV2 | IndexV3]] = {"v2.0": IndexV2, "v2.1": IndexV2, "v3.0": IndexV3}
_FLAGS = ("next.done", "next.success", "next.terminated", "next.truncated")
_NOT_SEEN = re.compile(r"(.*_)?index|timestamp|(next|actions?)(\..*)?|reward|discount|done|is_(first|last|terminal)")


def recognise(path: Path, options: Options) -> "Recordings | None":
    # Without its info.json, a dataset would otherwise pass for a folder of videos.
    signs = (INFO, "meta/episodes.jsonl", "meta/tasks.parquet")
    return Recordings(path, options) if any((path / sign).is_file() for sign in signs) else None


class Recordings:
    """A `Reader`."""

    def __init__(self, path: Path, options: Options) -> None:
        import_extra("pyarrow", "data")
        self._path = path
        with reading(path / INFO):
            self._info = info = read_json(path / INFO)
            if (version := info["codebase_version"]) not in _INDEXES:
                raise OneiroError(
                    f"it is LeRobot {version}, and oneiro reads {', '.join(_INDEXES)}",
                    "convert it with LeRobot's own scripts, or upgrade oneiro",
                )
            if not 0 < (fps := float(info["fps"])) < math.inf:
                raise OneiroError(f"its fps cannot be {fps}")
            self.about, self._fps = About(f"LeRobot {version}", fps), fps
            self._sort_features(info["features"])
            self._index = _INDEXES[version](path / "meta", info, self._videos)
            self._check_totals()
            self._entries = self._split(options.split)
            for entry in self._entries[:1]:  # A bad template is the dataset's fault, not an episode's.
                for camera, place in [(None, entry.data), *entry.videos.items()]:
                    self._file(place, camera)
        self._shares_files = version == "v3.0"
        self._tables = Tables(len(self._pictures))

    def __len__(self) -> int:
        return len(self._entries)

    def name(self, index: int) -> str:
        entry = self._entries[index]
        return f"{self._file(entry.data)}" + (f", episode {entry.number}" if self._shares_files else "")

    def summaries(self) -> list[Summary]:
        means = self._index.mean_rewards(self._reward) if self._reward else {}
        return [
            Summary(entry.length, means[entry.number] * entry.length if entry.number in means else None)
            for entry in self._entries
        ]

    def read(self, index: int) -> Episode:
        entry = self._entries[index]
        file = self._file(entry.data)
        rows = self._tables.find(file, entry.number if self._shares_files else None)
        if len(rows) != entry.length:
            raise OneiroError(f"it has {len(rows):,} rows, where {self._index.source} states {entry.length:,}")
        if not rows:
            raise OneiroError("it is empty")
        arrays = self._tables.read(file, list(self._shapes), rows)
        values = {key: numbers(key, array, self._shapes[key]) for key, array in arrays.items()}
        observations: dict[str, Any] = {key: self._video(key, entry) for key in self._videos}
        observations |= {key: self._picture_column(key, file, rows) for key in self._pictures}
        observations |= {key: values[key] for key in self._vectors}
        actions = {key.partition(".")[2]: values[key] for key in self._actions}
        done, success, terminated, truncated = (key in values and bool(values[key][-1].any()) for key in _FLAGS)
        task = self._index.tasks.get(values["task_index"][0].item()) if "task_index" in values else None
        return Episode(
            observations,
            actions.get("", actions or None),
            values[self._reward].astype(np.float32) if self._reward else None,
            terminated=terminated or (done and success),
            truncated=truncated,
            instruction=str(task) if task else None,
        )

    def _sort_features(self, features: dict[str, Any]) -> None:
        depths = [key for key, feature in features.items() if feature["dtype"] == "video" and _is_depth(feature)]
        if depths:
            warn(f"left out {', '.join(depths)} of {self._path}, as a video of depths cannot be read as colours")
        self._videos = [key for key, feature in features.items() if feature["dtype"] == "video" and key not in depths]
        self._pictures = [key for key, feature in features.items() if feature["dtype"] == "image"]
        numeric = [key for key, feature in features.items() if re.match(r"bool|u?int|float", feature["dtype"])]
        # Where the convention is followed, other columns are annotations.
        self._vectors = [key for key in numeric if key.startswith("observation")]
        if not any(key.startswith("observation") for key in features):
            self._vectors = [key for key in numeric if not _NOT_SEEN.fullmatch(key)]
        whole = sorted({"action", "actions"}.intersection(numeric))[:1]
        self._actions = whole or [key for key in numeric if key.startswith("action.")]
        self._reward = next((key for key in ("next.reward", "reward") if key in numeric), None)
        self._shapes: dict[str, tuple[int, ...]] = {}
        for key in numeric:
            if key in (*self._vectors, *self._actions, self._reward, *_FLAGS, "task_index"):
                shape = tuple(map(int, features[key]["shape"]))
                # The format cannot tell a number from a vector of one. A lone integer is taken to be a choice.
                is_number = key == self._reward or not features[key]["dtype"].startswith("float")
                self._shapes[key] = () if shape == (1,) and is_number else shape

    def _check_totals(self) -> None:
        entries, source = self._index.entries, self._index.source
        if len({entry.number for entry in entries}) < len(entries):
            raise OneiroError(f"{source} lists an episode twice")
        for name, found in ("episodes", len(entries)), ("frames", sum(entry.length for entry in entries)):
            if (stated := self._info.get(f"total_{name}", found)) != found:
                raise OneiroError(
                    f"its total_{name} is {stated}, but {source} lists {found} {name}",
                    "copy or download the dataset again, or mend the total if it is the one that is wrong",
                )
        if entries:
            last = max(entry.data for entry in entries)
            if (unlisted := self._file(last._replace(file=last.file + 1))).exists():
                warn(f"{unlisted} is not read, as {source} does not list it")

    def _split(self, wanted: str | None) -> list[Entry]:
        splits = {name: range(*map(int, span.split(":"))) for name, span in (self._info.get("splits") or {}).items()}
        chosen, entries = choose_splits(splits, wanted), sorted(self._index.entries, key=lambda entry: entry.number)
        if len(chosen) == len(splits) and wanted is None:  # Tools that add episodes often leave a lone range as it was.
            return entries
        if strays := sum(not any(entry.number in span for span in splits.values()) for entry in entries):
            warn(f"{strays:,} episodes of {self._path} are not read, as they are in none of its splits")
        return [entry for entry in entries if entry.number in splits[chosen[0]]]

    def _file(self, place: Place, camera: str | None = None) -> Path:
        names = (
            ("episode_chunk", "episode_index") if isinstance(self._index, IndexV2) else ("chunk_index", "file_index")
        )
        fields = dict(zip(names, place[:2], strict=True))
        if camera is None:
            return inside(self._path, fill(self._info["data_path"], **fields))
        return inside(self._path, fill(self._info["video_path"], video_key=camera, **fields))

    def _video(self, key: str, entry: Entry) -> Column:
        from oneiro.data.formats.footage import survey

        place = entry.videos[key]
        footage = survey(self._file(place, key))
        start, stop = 0, len(footage)
        if place.seconds:  # The times are sums of floats, so each is moved half a frame clear of any frame's own.
            start, stop = (footage.frames_before(time - 0.5 / self._fps) for time in place.seconds)
        if stop - start != entry.length:
            with reading(footage.file):
                raise OneiroError(
                    f"it has {stop - start:,} frames for the {entry.length:,} rows of episode {entry.number}"
                )
        return footage.column(start, stop)

    def _picture_column(self, key: str, file: Path, rows: range) -> Column:
        from oneiro.data.formats.pictures import decode_picture

        def contents(start: int, stop: int) -> list[bytes]:
            cells = self._tables.read(file, [key], rows[start:stop])[key].to_pylist()
            if not all(cell and cell["bytes"] for cell in cells):
                raise OneiroError(f"a row of {key} holds no picture")
            return [cell["bytes"] for cell in cells]

        def read(start: int, stop: int) -> np.ndarray:
            frames = np.empty((stop - start, *first.shape), first.dtype)
            for row, frame in enumerate(map(decode_picture, contents(start, stop))):
                if frame.shape != first.shape:
                    raise OneiroError(f"the pictures of {key} differ in shape: {first.shape} and {frame.shape}")
                frames[row] = frame
            return frames

        first = decode_picture(contents(0, 1)[0])
        return Column((len(rows), *first.shape), first.dtype, read)


def _is_depth(feature: dict[str, Any]) -> bool:
    details = (feature, feature.get("info") or {}, feature.get("video_info") or {})
    return any(each.get(flag) for each in details for flag in ("is_depth_map", "video.is_depth_map"))

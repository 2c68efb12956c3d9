"""The leaves of TensorFlow Datasets' `features.json`, and how each is stored in a record."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.data.columns import Column, check_frame, check_size
from oneiro.data.formats.tfrecord import Example

TEXT, UNREADABLE = "text", "unreadable"


@dataclass(frozen=True)
class Feature:
    key: str
    encoding: str
    """A tensor's `none`, `bytes` or `zlib`, or else `image`, TEXT or UNREADABLE."""
    dtype: str = ""
    shape: tuple[int, ...] = ()


def leaves(node: dict[str, Any], key: str = "") -> Iterator[Feature]:
    if "featuresDict" in node:
        for name, child in sorted(node["featuresDict"].get("features", {}).items()):
            yield from leaves(child, f"{key}/{name}" if key else name)
    elif "sequence" in node and key == "steps":
        yield from leaves(node["sequence"]["feature"], key)
    elif "text" in node or node.get("tensor", {}).get("dtype") == "string":
        yield Feature(key, TEXT)
    elif "classLabel" in node:
        yield Feature(key, "none", "int64")
    elif stated := node.get("image") or node.get("tensor"):
        shape = tuple(int(side) for side in stated.get("shape", {}).get("dimensions", ()))
        encoding = "image" if "image" in node else stated.get("encoding", "none").lower()
        is_fixed = encoding == "image" or (encoding in ("none", "bytes", "zlib") and min(shape, default=0) >= 0)
        is_number = stated["dtype"] in np.sctypeDict and np.dtype(stated["dtype"]).kind in "biuf"
        yield Feature(key, encoding if is_fixed and is_number else UNREADABLE, stated["dtype"], shape)
    else:
        yield Feature(key, UNREADABLE)


def column(example: Example, feature: Feature, steps: int) -> Any:
    """Return a row for each step: as an array, or as a `Column` if each is encoded by itself."""
    dtype = np.dtype(feature.dtype)
    if feature.encoding == "none":
        values = example.floats(feature.key) if dtype.kind == "f" else example.integers(feature.key)
        _require_count(feature, len(values), steps * math.prod(feature.shape))
        return values.astype(dtype).reshape(steps, *feature.shape)
    contents = example.strings(feature.key)
    _require_count(feature, len(contents), steps)
    shape = feature.shape
    if feature.encoding == "image":
        if min(shape) < 0:
            shape = _picture(feature, contents[0]).shape
        check_frame(*shape[:2])
    check_size(shape, dtype)
    decode = partial(_picture if feature.encoding == "image" else _tensor, feature)

    def read(start: int, stop: int) -> np.ndarray:
        rows = np.empty((stop - start, *shape), dtype)
        for step in range(start, stop):
            if (row := decode(contents[step])).shape != shape:
                raise OneiroError(f"{feature.key} has the shape {row.shape} at step {step:,}, not {shape}")
            rows[step - start] = row
        return rows

    return Column((steps, *shape), dtype, read)


def _require_count(feature: Feature, found: int, expected: int) -> None:
    if found != expected:
        raise OneiroError(f"{feature.key} holds {found:,} values, where its shape and the steps make {expected:,}")


def _tensor(feature: Feature, content: bytes | memoryview) -> np.ndarray:
    dtype = np.dtype(feature.dtype).newbyteorder("<")
    size = math.prod(feature.shape) * dtype.itemsize
    if feature.encoding == "zlib":
        content = zlib.decompressobj().decompress(content, size + 1)
    if len(content) != size:
        raise OneiroError(f"a step of {feature.key} does not hold the {size:,} bytes that its shape needs")
    return np.frombuffer(content, dtype).reshape(feature.shape)


def _picture(feature: Feature, content: memoryview) -> np.ndarray:
    from oneiro.data.formats.pictures import decode_picture

    pixels = np.atleast_3d(decode_picture(bytes(content)))
    if feature.dtype == "float32":
        return pixels.view("<f4")  # The four channels of a pixel are the bytes of one number.
    if len(feature.shape) == 2 and pixels.shape[2] == 1:
        return pixels[..., 0]
    if feature.shape[2:] == (3,):  # As TensorFlow does, for a file that was stored as it came.
        return pixels[..., :1].repeat(3, -1) if pixels.shape[2] < 3 else pixels[..., :3]
    return pixels

"""TFRecord files, and the protobuf `Example` in each record, without TensorFlow or protobuf."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.data.columns import check_size
from oneiro.data.formats.crc32c import crc32c

_HEADER = struct.Struct("<QI")
_FOOTER_BYTES = 4
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_BYTES, _FLOATS, _INTEGERS = 1, 2, 3
_DAMAGED = "its record is not a valid Example"


class Records(NamedTuple):
    offsets: list[int]
    fault: str | None
    """Why no more were found, if the file goes on after them."""


def find_records(file: Path) -> Records:
    """Hop from length to length, reading no payload."""
    offsets: list[int] = []
    size, offset = file.stat().st_size, 0
    with file.open("rb", buffering=0) as stream:
        while offset < size:
            try:
                length = _length(stream, offset, size)
            except OneiroError as error:
                return Records(offsets, str(error))
            offsets.append(offset)
            offset += _HEADER.size + length + _FOOTER_BYTES
    return Records(offsets, None)


def read_record(file: Path, offset: int) -> memoryview:
    with file.open("rb") as stream:
        length = _length(stream, offset, file.stat().st_size)
        check_size([length], np.uint8)
        payload, checksum = stream.read(length), stream.read(_FOOTER_BYTES)
    if _masked(payload) != int.from_bytes(checksum, "little"):
        raise OneiroError(f"the record at byte {offset:,} is damaged: its checksum is wrong")
    return memoryview(payload)


def _length(stream: IO[bytes], offset: int, size: int) -> int:
    stream.seek(offset)
    if len(header := stream.read(_HEADER.size)) == _HEADER.size:
        length, checksum = _HEADER.unpack(header)
        if _masked(header[:8]) != checksum:
            raise OneiroError(f"the length of the record at byte {offset:,} is damaged")
        if offset + _HEADER.size + length + _FOOTER_BYTES <= size:
            return length
    raise OneiroError(f"it is cut off in the record at byte {offset:,}")


def _masked(data: bytes) -> int:
    checksum = crc32c(data)
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) % 2**32


class Example:
    """Lists by key. Each is decoded only when it is asked for, and byte strings are not copied."""

    def __init__(self, payload: memoryview) -> None:
        self._features: dict[str, memoryview] = {}
        for features in _numbered(payload, 1):
            for entry in _numbered(features, 1):
                parts = dict(_fields(entry))
                self._features[str(parts.get(1, b""), "utf-8", "replace")] = parts.get(2, memoryview(b""))

    def __contains__(self, key: str) -> bool:
        return key in self._features

    def strings(self, key: str) -> list[memoryview]:
        return self._values(key, _BYTES)

    def floats(self, key: str) -> np.ndarray:
        if len(packed := b"".join(self._values(key, _FLOATS))) % 4:
            raise OneiroError(_DAMAGED)
        return np.frombuffer(packed, "<f4")

    def integers(self, key: str) -> np.ndarray:
        return decode_varints(b"".join(self._values(key, _INTEGERS)))

    def _values(self, key: str, kind: int) -> list[memoryview]:
        """Numbers that are not packed come one to a field, and joining those packs them."""
        if key not in self:
            raise OneiroError(f"its record lacks {key}")
        lists = list(_fields(self._features[key]))
        if any(number != kind for number, _ in lists):
            raise OneiroError(f"{key} is not stored as the type that features.json states")
        return [value for _, values in lists for value in _numbered(values, 1)]


def decode_varints(packed: bytes) -> np.ndarray:
    """Return packed varints as int64, with one pass for each byte of the longest."""
    octets = np.frombuffer(packed, np.uint8)
    check_size(octets.shape, np.int64)
    is_final = octets < 0x80
    if is_final.all():
        return octets.astype(np.int64)
    ends = np.flatnonzero(is_final)
    lengths = np.diff(ends, prepend=-1)
    if not is_final[-1] or lengths.max() > 10:
        raise OneiroError(_DAMAGED)
    values, longer = octets[ends].astype(np.uint64), np.flatnonzero(lengths > 1)
    for back in range(1, lengths.max()):
        values[longer] = values[longer] << 7 | octets[ends[longer] - back] & 0x7F
        longer = longer[lengths[longer] > back + 1]
    return values.view(np.int64)


def _numbered(message: memoryview, wanted: int) -> Iterator[memoryview]:
    return (content for number, content in _fields(message) if number == wanted)


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield each field's number and bytes."""
    position = 0
    while position < len(message):
        tag, start = _varint(message, position)
        if (wire_type := tag & 7) == _SIZED:
            length, start = _varint(message, start)
            position = start + length
        elif wire_type == _VARINT:
            _, position = _varint(message, start)
        elif wire_type in _FIXED_BYTES:
            position = start + _FIXED_BYTES[wire_type]
        else:
            raise OneiroError(_DAMAGED)
        if position > len(message):
            raise OneiroError(_DAMAGED)
        yield tag >> 3, message[start:position]


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise OneiroError(_DAMAGED)

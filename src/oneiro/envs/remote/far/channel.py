"""Messages between a run and its children: two lengths, some JSON, then the bytes of the arrays that it mentions."""

from __future__ import annotations

import json
import struct
from typing import Any, BinaryIO

import numpy as np

_LENGTHS = struct.Struct("<QQ")
_ARRAY = "__array__"


class Channel:
    """Carries JSON's values with arrays anywhere inside. Tuples arrive as lists, and NumPy's scalars as Python's."""

    def __init__(self, reader: BinaryIO, writer: BinaryIO) -> None:
        self._reader, self._writer = reader, writer
        self._encode = json.JSONEncoder(default=self._set_aside, check_circular=False).encode
        self._decode = json.JSONDecoder(object_hook=self._put_back).raw_decode
        self._outgoing: list[bytes] = []
        self._incoming, self._offset = b"", 0

    def send(self, value: Any) -> None:
        """Raise TypeError, having sent nothing, for a value that has no such form."""
        self._outgoing = []
        text = self._encode(value).encode()
        lengths = _LENGTHS.pack(len(text), sum(map(len, self._outgoing)))
        self._writer.write(b"".join([lengths, text, *self._outgoing]))
        self._writer.flush()

    def receive(self) -> Any:
        """Raise EOFError if the other side has gone."""
        self._offset, rest = _LENGTHS.unpack(self._read(_LENGTHS.size))
        self._incoming = self._read(self._offset + rest)
        return self._decode(self._incoming[: self._offset].decode())[0]

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def _set_aside(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"a {type(value).__name__} cannot be sent: only numbers, text, arrays, lists and dicts can")
        self._outgoing.append(value.tobytes())
        return {_ARRAY: (value.dtype.str, value.shape)}

    def _put_back(self, value: dict[str, Any]) -> Any:
        if _ARRAY not in value:
            return value
        dtype, shape = value[_ARRAY]
        array = np.empty(shape, dtype)
        array.reshape(-1)[:] = np.frombuffer(self._incoming, dtype, array.size, self._offset)
        self._offset += array.nbytes
        return array

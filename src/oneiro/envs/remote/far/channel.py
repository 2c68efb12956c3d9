"""Messages between a run and its children: two lengths, some JSON, then the bytes of the arrays that it mentions."""

from __future__ import annotations

import json
import struct
from typing import Any, Callable  # noqa: UP035

import numpy as np

_LENGTHS = struct.Struct("<QQ")
_ARRAY = "__array__"


class Channel:
    """Carries JSON's values with arrays anywhere inside. Tuples arrive as lists, and NumPy's scalars as Python's.

    The two sides must take turns. `read` may give fewer bytes than it is asked for, and `write` takes all.
    """

    def __init__(self, read: Callable[[int], bytes], write: Callable[[bytes], None]) -> None:
        self._read, self._write = read, write
        self._encode = json.JSONEncoder(default=self._set_aside, check_circular=False).encode
        self._decode = json.JSONDecoder(object_hook=self._put_back).raw_decode
        self._outgoing: list[bytes] = []
        self._incoming, self._offset = b"", 0

    def send(self, value: Any) -> None:
        """Raise TypeError, having sent nothing, for a value that has no such form."""
        self._outgoing = []
        text = self._encode(value).encode()
        lengths = _LENGTHS.pack(len(text), sum(map(len, self._outgoing)))
        self._write(b"".join([lengths, text, *self._outgoing]))

    def receive(self) -> Any:
        """Raise EOFError if the other side has gone."""
        start = self._extend(b"", _LENGTHS.size)
        text, arrays = _LENGTHS.unpack_from(start)
        self._offset = _LENGTHS.size + text
        self._incoming = self._extend(start, self._offset + arrays)
        return self._decode(self._incoming[_LENGTHS.size : self._offset].decode())[0]

    def _extend(self, start: bytes, size: int) -> bytes:
        """Read on until there are at least `size` bytes. A small message comes whole in one call."""
        pieces, missing = [start], size - len(start)
        while missing > 0:
            pieces.append(self._read(2**16))
            if not pieces[-1]:
                raise EOFError
            missing -= len(pieces[-1])
        return b"".join(pieces)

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
        if np.dtype(dtype).hasobject:
            raise ValueError("an array of objects arrived")
        array = np.ndarray(shape, dtype, self._incoming, self._offset).copy()
        self._offset += array.nbytes
        return array

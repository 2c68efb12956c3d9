"""A connection between host 0 and another. A message is JSON and safetensors, so none can run code."""

import contextlib
import json
import socket
import struct
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

_HEADER = struct.Struct("<8sQQ")
_MAGIC = b"oneiro\0\1"  # It ends in the protocol's version.
_SILENCE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 5, "TCP_USER_TIMEOUT": 60_000}
"""With these, the system breaks a connection whose other machine has not answered for a minute."""


class Message(NamedTuple):
    kind: str
    values: dict[str, Any] = {}  # noqa: RUF012
    arrays: dict[str, np.ndarray] = {}  # noqa: RUF012


class Link:
    """Whatever goes wrong raises OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self.set_timeout = connection.settimeout
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _SILENCE.items():
            with contextlib.suppress(AttributeError, OSError):  # Not every system has each.
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def send(self, message: Message) -> None:
        text = json.dumps([message.kind, message.values]).encode()
        arrays = {name: np.asarray(x, order="C") for name, x in message.arrays.items()}
        content = safetensors.numpy.save(arrays) if arrays else b""
        self._socket.sendall(_HEADER.pack(_MAGIC, len(text), len(content)) + text)
        self._socket.sendall(content)

    def receive(self) -> Message:
        magic, *sizes = _HEADER.unpack(self._read(_HEADER.size))
        if magic != _MAGIC:
            raise ConnectionError("what answers is not this version of oneiro")
        text, content = map(self._read, sizes)
        try:
            kind, values = json.loads(text)
            return Message(kind, dict(values), safetensors.numpy.load(content) if content else {})
        except (ValueError, TypeError, safetensors.SafetensorError):
            raise ConnectionError("a message was damaged") from None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # Unlike closing, this wakes a thread that is reading.
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _read(self, size: int) -> bytes:
        parts = []
        while size:
            if not (part := self._socket.recv(min(size, 2**22))):
                raise ConnectionError("the connection was closed")
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

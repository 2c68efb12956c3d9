"""CRC-32C, the checksum of TFRecord files, which the standard library lacks."""

from functools import cache

import numpy as np

_POLYNOMIAL = 0x82F63B78
_ONES = 2**32 - 1
_BLOCK_WORDS = 2**14


def crc32c(data: bytes | memoryview) -> int:
    """The checksum is linear, so each word can be carried to the end by itself, and NumPy carries thousands at once."""
    words = np.frombuffer(data, "<u4", len(data) // 4 if len(data) >= 512 else 0)
    state = _ONES
    if len(words):
        width = min(_BLOCK_WORDS, 2 ** (len(words).bit_length() - 1))
        ragged = len(words) % width or width
        lanes = np.zeros(width, "<u4")
        lanes[-ragged:] = words[:ragged]
        lanes[-ragged] ^= _ONES
        for block in words[ragged:].reshape(-1, width):
            lanes = _carry(lanes, 4 * width) ^ block
        while half := len(lanes) // 2:
            lanes = _carry(lanes[:half], 4 * half) ^ lanes[half:]
        state = int(_carry(lanes, 4)[0])
    table = _byte_table()
    for byte in data[words.nbytes :]:
        state = table[(state ^ byte) & 0xFF] ^ (state >> 8)
    return state ^ _ONES


def _carry(states: np.ndarray, zeros: int) -> np.ndarray:
    """Return the states after so many zero bytes, a power of two."""
    tables, octets = _tables(zeros), states.astype("<u4", copy=False).view(np.uint8)
    first, second, third, fourth = (table.take(octets[place::4]) for place, table in enumerate(tables))
    return first ^ second ^ third ^ fourth


@cache
def _tables(zeros: int) -> np.ndarray:
    """What `_carry` makes of each value of each of a state's four bytes."""
    if zeros > 1:
        return _carry(_tables(zeros // 2).ravel(), zeros // 2).reshape(4, 256)
    states = np.arange(256, dtype=np.uint32) << np.array([[0], [8], [16], [24]], np.uint32)
    for _ in range(8):
        states = (states >> 1) ^ (states & 1) * _POLYNOMIAL
    return states


@cache
def _byte_table() -> list[int]:
    return _tables(1)[0].tolist()

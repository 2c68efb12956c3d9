"""A slow, plain encoder of TFRecord files that shares nothing with the reader."""

import struct


def bitwise_crc(data):
    state = 0xFFFFFFFF
    for byte in data:
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ (0x82F63B78 if state & 1 else 0)
    return state ^ 0xFFFFFFFF


def record(payload):
    def checked(data):
        high, low = divmod(bitwise_crc(data), 2**15)
        return data + struct.pack("<I", (low * 2**17 + high + 0xA282EAD8) % 2**32)

    return checked(struct.pack("<Q", len(payload))) + checked(payload)


def varint(number):
    rest, low = divmod(number % 2**64, 128)
    return bytes([low + 128]) + varint(rest) if rest else bytes([low])


def field(number, content):
    return varint(number * 8 + 2) + varint(len(content)) + content


def feature(values, packed=True):
    if not values:
        return b""
    if isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    is_float = isinstance(values[0], float)
    parts = [struct.pack("<f", value) if is_float else varint(value) for value in values]
    tag = b"\x0d" if is_float else b"\x08"
    return field(2 if is_float else 3, field(1, b"".join(parts)) if packed else b"".join(tag + part for part in parts))


def example(lists, packed=True):
    entries = (field(1, key.encode()) + field(2, feature(values, packed)) for key, values in lists.items())
    return field(1, b"".join(field(1, entry) for entry in entries))

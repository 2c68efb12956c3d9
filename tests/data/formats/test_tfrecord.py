import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError
from oneiro.data.formats.crc32c import crc32c
from oneiro.data.formats.tfrecord import Example, decode_varints, find_records, read_record
from tests.data.formats.tfrecord_encoding import bitwise_crc, example, record

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
lists = st.fixed_dictionaries(
    {
        "é/integers": st.lists(st.integers(-(2**63), 2**63 - 1), max_size=8),
        "floats": st.lists(st.floats(width=32, allow_nan=False), max_size=8),
        "strings": st.lists(st.binary(max_size=200), max_size=3),
    }
)


def decoded(payload):
    parsed = Example(memoryview(payload))
    return {
        "é/integers": parsed.integers("é/integers").tolist(),
        "floats": parsed.floats("floats").tolist(),
        "strings": [bytes(value) for value in parsed.strings("strings")],
    }


def test_the_checksum_has_its_published_check_value():
    assert crc32c(b"123456789") == 0xE3069283


@pytest.mark.parametrize("length", [0, 511, 512, 513, 1030, 4096, 65_536, 140_003])
def test_the_vectorised_checksum_equals_the_bitwise_one(length):
    data = np.random.default_rng(length).bytes(length)
    assert crc32c(data) == bitwise_crc(data)


@quick
@given(lists, st.booleans())
def test_examples_come_back_as_they_were_encoded(values, packed):
    assert decoded(example(values, packed)) == values


@quick
@given(lists, st.floats(0, 1), st.binary(max_size=3), st.booleans())
def test_damaged_examples_raise_no_other_error(values, where, junk, is_cut):
    payload = example(values)
    place = int(where * len(payload))
    with contextlib.suppress(OneiroError):
        decoded(payload[:place] + junk + (b"" if is_cut else payload[place + len(junk) :]))


@pytest.mark.parametrize("packed", [b"\x01\x80", b"\x80", b"\x80" * 10 + b"\x01"])
def test_unfinished_and_overlong_varints_are_refused(packed):
    with pytest.raises(OneiroError):
        decode_varints(packed)


def test_any_changed_bit_or_cut_in_a_file_is_noticed(tmp_path):
    file = tmp_path / "shard"

    def read_all(content):
        file.write_bytes(content)
        offsets, fault = find_records(file)
        if fault:
            raise OneiroError(fault)
        return [bytes(read_record(file, offset)) for offset in offsets]

    @quick
    @given(st.lists(st.binary(max_size=40), min_size=1, max_size=3), st.data())
    def check(payloads, data):
        content = bytearray(b"".join(map(record, payloads)))
        assert read_all(content) == payloads
        with pytest.raises(OneiroError, match="cut off"):
            read_all(content[: -data.draw(st.integers(1, 15))])
        content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
        with pytest.raises(OneiroError, match="damaged"):
            read_all(content)

    check()

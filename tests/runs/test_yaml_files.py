from pathlib import Path

import pytest

from oneiro import OneiroError
from oneiro.runs.yaml_files import parse_overrides, read_yaml, to_yaml


def read(content):
    Path("file.yaml").write_bytes(content)
    return read_yaml(Path("file.yaml"))


@pytest.mark.parametrize(("text", "number"), [("1e-4", 0.0001), ("1e6", 10**6), ("1_000_000", 10**6), ("2.5E3", 2500)])
def test_numbers_are_read_as_meant(text, number):
    assert read(f"x: {text}".encode())[0] == parse_overrides([f"x={text}"]) == {"x": number}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_line_ends_and_byte_order_marks_change_nothing(encoding):
    values, places = read("a: café\r\nb:\r\n  c: 2\r\n".encode(encoding))
    assert values == {"a": "café", "b": {"c": 2}}
    assert places["b.c"] == "file.yaml, line 3"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: 1\nb:\n  c: 2\n  c: 3", r"a key is repeated \(file.yaml, line 4\)"),
        (b"a:\n\tb: 1", r"line 2\)\n.*spaces, not tabs"),
        (b"a: 1\n---\nb: 2", "line 2"),
        (b"a:\xc2\xa01\nb: 2", "no-break spaces"),
        (b"a:1", "space after the colon"),
        (b"# nothing", "holds no settings"),
        (b"a: caf\xe9 noir", "UTF-8"),
        (b"a: &loop\n  b: *loop", "a.b contains itself"),
        (b"a: !!python/name:builtins.len", "not valid YAML"),
    ],
)
def test_a_bad_file_is_explained(content, message):
    with pytest.raises(OneiroError, match=message):
        read(content)


def test_an_override_may_be_any_yaml_value():
    words = ["a=[8, 8]", "b={start: 1e-3}", "c=null", "d=False", "e=compiled:Taxi-v4", "f=x=y"]
    assert list(parse_overrides(words).values()) == [[8, 8], {"start": 0.001}, None, False, "compiled:Taxi-v4", "x=y"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["steps"], "not KEY=VALUE"),
        (["steps="], "not KEY=VALUE"),
        (["seed=1", "seed=2"], "seed is given twice"),
        (["a=[8"], "value of a is not valid YAML"),
        (["a={[[1]]: 2}"], "value of a is not valid YAML"),
    ],
)
def test_a_bad_override_is_explained(words, message):
    with pytest.raises(OneiroError, match=message):
        parse_overrides(words)


def test_what_is_written_reads_back_the_same():
    values = {"z": 1e-7, "a": {"text": ["1e6", "null", "é: #"], "none": None, "empty": {}}}
    assert read(to_yaml(values).encode())[0] == values

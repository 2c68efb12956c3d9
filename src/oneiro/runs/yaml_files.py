"""Read YAML with the line of every key, and write it."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError

from oneiro.core.errors import OneiroError


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def read_yaml(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a file's mapping, and where each dotted key stands in it."""
    try:
        content = path.read_bytes()
        values, root = _yaml().load(content), _yaml().compose(content)
    except OSError as error:
        raise OneiroError(f"cannot read {path}: {error.strerror}", "check the path") from None
    except MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}"
        if isinstance(error, DuplicateKeyError):
            raise OneiroError(f"a key is repeated ({place})", f"{error.problem}; keep one") from None
        hint = "; indent with spaces, not tabs" if "\\t" in error.problem else ""
        if "\N{NO-BREAK SPACE}".encode() in content:
            hint += "; the file has no-break spaces, as text from a web page does, so retype them"
        raise OneiroError(f"this is not valid YAML ({place})", error.problem + hint) from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        reason = str(error).splitlines()[0]
        raise OneiroError(f"{path} is not valid YAML: {reason}", "save it as plain UTF-8 text") from None
    if not isinstance(values, dict):
        raise OneiroError(f"{path} holds no settings", "write one `key: value` a line, with a space after the colon")
    return values, {key: f"{path}, line {line}" for key, line in _lines(root, "", path, ()).items()}


def _lines(node: Node, prefix: str, path: Path, parents: tuple[Node, ...]) -> dict[str, int]:
    if node in parents:
        raise OneiroError(f"{prefix[:-1]} contains itself ({path})", "remove that alias")
    lines = {}
    for key, value in node.value if isinstance(node, MappingNode) else ():
        lines[f"{prefix}{key.value}"] = key.start_mark.line + 1
        lines |= _lines(value, f"{prefix}{key.value}.", path, (*parents, node))
    return lines


def parse_overrides(words: list[str]) -> dict[str, Any]:
    """Read KEY=VALUE words from a command line; each value is YAML."""
    overrides: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals and text):
            raise OneiroError(f"{word!r} is not KEY=VALUE", "write settings like steps=1e6, with no spaces")
        if key in overrides:
            raise OneiroError(f"{key} is given twice", "keep one")
        try:
            overrides[key] = _yaml().load(text)
        except (YAMLError, ValueError, TypeError, RecursionError):
            raise OneiroError(f"the value of {key} is not valid YAML: {text}", "put text in quotes") from None
    return overrides


def to_yaml(values: dict[str, Any]) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.default_flow_style = False
    yaml.width = 200
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.add_representer(
        list, lambda writer, items: writer.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)
    )
    yaml.dump(values, text)
    return text.getvalue()

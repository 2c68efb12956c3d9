"""Between values in an environment's own spaces and the arrays of a graph."""

import hashlib
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .files import BundleError

Port = dict[str, Any]
"""An input or an output, as the manifest describes it."""
SIGNALS = "signals"


def keyed(obs: Any, space: dict[str, Any]) -> Any:
    """A bare array stands for a `Dict` of one key, such as a frame of a video, whose key the user never chose."""
    is_bare = space["type"] == "Dict" and len(space["parts"]) == 1 and isinstance(obs, np.ndarray)
    return {space["parts"][0][0]: obs} if is_bare else obs


def as_input(port: Port, value: Any) -> np.ndarray:
    """Return the part of one observation or action that the port takes, as a batch of one."""
    name, shape = port["name"], (1, *port["shape"])
    try:
        for key in port.get("path", ()):
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise BundleError(f"the input {name} is missing", f"give a value with the parts {port['path']}") from None
    try:
        given = np.asarray(value)
        array = given.astype(port["dtype"]) if given.dtype.kind in "biuf" else None
    except ValueError:
        array = None
    if array is None or (array.shape != shape[1:] and _sides(array.shape) != _sides(shape)):
        found = "is not an array of numbers" if array is None else f"has shape {array.shape}"
        raise BundleError(f"the input {name} {found}", f"give one of shape {shape[1:]}; reset returns (obs, info)")
    if array.dtype.kind == "f":
        if np.count_nonzero(np.isfinite(array)) < array.size:
            raise BundleError(f"the input {name} holds NaN or infinity", "give finite numbers")
    elif (given.dtype != array.dtype and array.dtype != bool and (given != array).any()) or (
        "low" in port and ((array < port["low"]) | (array > port["high"])).any()
    ):
        raise BundleError(f"the input {name} holds a value outside its space", "give one that the environment gives")
    return array.reshape(shape)


def writer(port: Port, array: np.ndarray) -> Callable[[Any], None]:
    """Return a function that puts `as_input` of a value into the array."""
    shape, is_few = array.shape[1:], array.dtype == np.float32 and array.ndim == 2 and array.size < 64
    is_plain = is_few and not port["path"]

    def write(value: Any) -> None:
        # The usual case, once for every action. A sum in Python is the quickest test of a few numbers.
        is_usual = is_plain and type(value) is np.ndarray and value.dtype is array.dtype and value.shape == shape
        array[...] = value if is_usual and math.isfinite(sum(value.tolist())) else as_input(port, value)

    return write


def _sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]


def builder(space: dict[str, Any], name: str) -> Callable[[dict[str, np.ndarray]], Any]:
    """Return a function from outputs to the first lane's value in a space, whose parts are `name/PATH`."""
    if space["type"] == "Dict":
        named = {key: builder(part, f"{name}/{key}") for key, part in space["parts"]}
        return lambda outputs: {key: build(outputs) for key, build in named.items()}
    if space["type"] == "Tuple":
        ordered = [builder(part, f"{name}/{index}") for index, part in enumerate(space["parts"])]
        return lambda outputs: tuple(build(outputs) for build in ordered)
    dtype = np.dtype(space.get("dtype", "int8"))
    return lambda outputs: outputs[name].astype(dtype)[0]


def with_signals(signals: list[dict[str, Any]], obs: Any, info: Mapping[str, Any], steps: int) -> Mapping[str, Any]:
    """Return the observation with the signals that a task shows to the agent, unless it has them already."""
    if not isinstance(obs, Mapping):
        obs = {str(index): part for index, part in enumerate(obs)} if isinstance(obs, tuple) else {"obs": obs}
    if SIGNALS in obs:
        return obs
    readings = [steps if signal["name"] == "steps" else _reading(signal, obs, info, steps) for signal in signals]
    return {**obs, SIGNALS: np.nan_to_num(np.array(readings, np.float32), posinf=np.inf, neginf=-np.inf)}


def _reading(signal: dict[str, Any], obs: Any, info: Mapping[str, Any], steps: int) -> float:
    try:
        if signal["ram"]:
            return _from_ram([int(info["ram"][address]) for address in signal["ram"]], signal["encoding"])
        if signal["info"] and signal["info"] not in info and (signal["default"] is not None or not steps):
            return signal["default"] or 0
        value: Any = info if signal["info"] else obs
        for key in [signal["info"]] if signal["info"] else signal["path"]:
            value = value[key]
        return float(np.ravel(value)[signal["index"] or 0])
    except (KeyError, IndexError, TypeError, ValueError):
        source = 'info["ram"]' if signal["ram"] else f"info[{signal['info']!r}]" if signal["info"] else "its number"
        fix = f'call act(obs, info) with {source}, or give the observation a part "{SIGNALS}"'
        raise BundleError(f"this agent observes the signal {signal['name']}, and lacks its source", fix) from None


def _from_ram(cells: list[int], encoding: str) -> int:
    if encoding in ("unsigned", "signed"):
        return int.from_bytes(bytes(cells), "big", signed=encoding == "signed")
    digits = [digit for cell in cells for digit in ((cell >> 4, cell & 15) if encoding == "bcd" else (cell & 15,))]
    return sum(digit * 10**place for place, digit in enumerate(reversed(digits)))


def instruction_code(text: str, width: int) -> np.ndarray:
    """Return the sum of a fixed code for each word and each pair of neighbours, as a batch of one."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
    terms, total = [*words, *map(" ".join, itertools.pairwise(words))], np.zeros((1, width))
    for term in terms:
        digest = hashlib.shake_128(term.encode(errors="replace")).digest(width // 8)
        total += np.unpackbits(np.frombuffer(digest, np.uint8)) * 2.0 - 1
    return (total / np.sqrt(max(1, len(terms)))).astype(np.float32)


def random_stream(seed: Any) -> np.random.Generator:
    if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
        raise BundleError(f"the seed cannot be {seed!r}", "give a whole number from 0, or None")
    return np.random.default_rng(seed)

"""Messages between a run and its workers: a line of JSON, then the bytes of some arrays."""

import json
import math
from typing import Any

import numpy as np

from oneiro.envs.backend import Outcome

_FRAME = "frame/"


def pack(header: dict[str, Any], arrays: dict[str, np.ndarray] | None = None) -> bytes:
    arrays = arrays or {}
    layout = [(key, array.dtype.str, array.shape) for key, array in arrays.items()]
    return b"".join([json.dumps([header, layout]).encode(), b"\n", *(a.tobytes() for a in arrays.values())])


def unpack(message: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    offset = message.index(b"\n") + 1
    header, layout = json.loads(message[:offset])
    arrays = {}
    for key, dtype, shape in layout:
        arrays[key] = np.frombuffer(message, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[key].nbytes
    return header, arrays


def from_outcome(outcome: Outcome) -> dict[str, np.ndarray]:
    arrays = {name: value for name, value in outcome._asdict().items() if isinstance(value, np.ndarray)}
    return arrays | {_FRAME + key: value for key, value in outcome.frame.items()}


def to_outcome(arrays: dict[str, np.ndarray]) -> Outcome:
    frame = {key.removeprefix(_FRAME): value for key, value in arrays.items() if key.startswith(_FRAME)}
    return Outcome(frame, arrays["reward"], arrays["terminal"], arrays["last"], arrays.get("mask"))

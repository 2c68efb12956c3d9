"""The arrays that all of Dreamer's files share, before they are aligned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.data.formats.npz import Archive
from oneiro.data.formats.slicing import per_step

_NOT_OBSERVED = ("action", "reward", "is_first", "is_last", "is_terminal", "discount", "logprob", "stepid", "consec")
_NOT_OBSERVED_PREFIXES = ("log_", "log/", "enc/", "dyn/", "dec/")


@dataclass(frozen=True)
class Rows:
    observations: dict[str, Any]
    action: Any
    reward: np.ndarray
    terminal: np.ndarray
    is_chunk: bool


def read_rows(file: Path) -> Rows:
    with Archive(file) as archive:
        keys = (key for key in archive.keys if key not in _NOT_OBSERVED and not key.startswith(_NOT_OBSERVED_PREFIXES))
        observations = {key: column for key in keys if (column := archive.column(key)).dtype.kind not in "SU"}
        action, reward = archive.array("action"), per_step("reward", archive.array("reward"))
        if "is_terminal" in archive.keys:
            terminal = per_step("is_terminal", archive.array("is_terminal")).astype(bool)
        elif "discount" in archive.keys:
            terminal = per_step("discount", archive.array("discount")) == 0
        else:
            terminal = np.zeros(len(reward), bool)
        is_chunk = "stepid" in archive.keys
    columns = observations | {"action": action, "reward": reward, "is_terminal": terminal}
    lengths = {key: column.shape[0] if column.shape else 0 for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise OneiroError(f"its lengths do not agree: {', '.join(f'{key} {n:,}' for key, n in lengths.items())}")
    if not len(reward):
        raise OneiroError("it is empty")
    return Rows(observations, action, reward, terminal, is_chunk)

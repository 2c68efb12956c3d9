"""The shapes and kinds of observations and actions, as networks see them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oneiro.core.step import Action

DTYPES = {"continuous": np.float32, "discrete": np.int32, "image": np.uint8}


@dataclass(frozen=True)
class Field:
    """One array of a flat observation or action."""

    key: str
    kind: Literal["continuous", "discrete", "image"]
    shape: tuple[int, ...]
    classes: tuple[int, ...] = ()
    """For a discrete field, how many values each element has, in row-major order."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """The length of this field as a vector, with discrete elements one-hot."""
        return sum(self.classes) if self.kind == "discrete" else self.size

    def __str__(self) -> str:
        classes = f" of {max(self.classes)} values" if self.classes else ""
        return f"{self.key}: {self.kind} {self.shape}{classes}"


@dataclass(frozen=True)
class Spec:
    """An environment's fields, each group sorted by key."""

    obs: tuple[Field, ...]
    action: tuple[Field, ...]

    def zero_action(self, lanes: int) -> Action:
        return {field.key: np.zeros((lanes, *field.shape), DTYPES[field.kind]) for field in self.action}

    def __str__(self) -> str:
        return f"observations [{'; '.join(map(str, self.obs))}], actions [{'; '.join(map(str, self.action))}]"

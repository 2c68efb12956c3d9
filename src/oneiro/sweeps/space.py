"""What a sweep varies: lists of values and ranges, read from KEY=VALUES words."""

import math
import random
import re
from dataclasses import dataclass
from typing import Any

from oneiro.core.errors import OneiroError
from oneiro.runs.yaml_files import parse_overrides

MOST_TRIALS = 100_000

_NUMBER = r"[-+]?\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"(log:)?({_NUMBER})\.\.({_NUMBER})")
_PARTS = re.compile(r"""(?<!\w)"(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|[][{},]""")


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included; whole ones if both ends are written so."""

    low: int | float
    high: int | float
    log: bool = False

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def draw(self, chance: random.Random) -> int | float:
        if self.is_whole and not self.log:
            return chance.randint(int(self.low), int(self.high))
        ends = (self.low, self.high + self.is_whole)
        value = math.exp(chance.uniform(*map(math.log, ends))) if self.log else chance.uniform(*ends)
        return self.tidied(value)

    def tidied(self, value: float) -> int | float:
        """Four digits tell draws apart, and can be typed again."""
        return min(max(int(value) if self.is_whole else float(f"{value:.4g}"), self.low), self.high)


Axis = list[Any] | Range


def parse_words(words: list[str]) -> dict[str, Axis]:
    """Return each key's values. A plain setting has one."""
    axes: dict[str, Axis] = {}
    for word in words:
        key, _, text = word.partition("=")
        if not (key and text):
            raise OneiroError(
                f"{word!r} is not KEY=VALUES", "write them like seed=0..7 or algo.lanes=8,16, with no spaces"
            )
        if key in axes:
            raise OneiroError(f"{key} is given twice", f"list its values once, as in {key}=A,B")
        axes[key] = parse_axis(key, text)
    return axes


def parse_axis(key: str, text: str) -> Axis:
    """Read `A,B`, `0..7`, `0..3,9`, `0.1..0.3` or `log:1e-4..1e-2`. Brackets and quotes keep their commas."""
    parts = [_range(key, part) or [_value(key, part)] for part in _split(text)]
    return parts[0] if len(parts) == 1 else [value for part in parts for value in listed(key, part)]


def listed(key: str, axis: Axis) -> list[Any]:
    """Return every value, as a grid needs them."""
    if isinstance(axis, list):
        return axis
    if axis.log or not axis.is_whole:
        raise OneiroError(
            f"the range of {key} has no list of values",
            f"list some, as in {key}={axis.low},{axis.high}, or draw from the range alone with --search random",
        )
    if axis.high - axis.low >= MOST_TRIALS:
        raise OneiroError(
            f"the range of {key} has more than {MOST_TRIALS:,} values", "narrow it, or use --search random"
        )
    return list(range(int(axis.low), int(axis.high) + 1))


def draw(key: str, axis: Axis, seed: int, number: int) -> Any:
    """Each draw has a stream of its own, so that asking for more trials keeps the earlier ones."""
    chance = random.Random(f"{seed} {number} {key}")
    return axis.draw(chance) if isinstance(axis, Range) else chance.choice(axis)


def _split(text: str) -> list[str]:
    parts, start, depth = [], 0, 0
    for found in _PARTS.finditer(text):
        depth += (found[0] in ("[", "{")) - (found[0] in ("]", "}"))
        if found[0] == "," and not depth:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    return [*parts, text[start:].strip()]


def _value(key: str, text: str) -> Any:
    if not text:
        raise OneiroError(f"{key} has an empty value", "remove the spare comma, and any space after a comma")
    return parse_overrides([f"{key}={text}"])[key]


def _range(key: str, text: str) -> Range | None:
    if not (found := _RANGE.fullmatch(text)):
        return None
    low, high = (_value(key, end) for end in found.groups()[1:])
    if not all(isinstance(end, int | float) and math.isfinite(end) for end in (low, high)):
        raise OneiroError(f"the range {key}={text} needs a finite number at each end")
    if low > high:
        raise OneiroError(f"the range {key}={text} runs backwards", "put the lower end first")
    if found[1] and low <= 0:
        raise OneiroError(f"the range {key}={text} has no logarithm at {low}", "start it above 0, or remove log:")
    return Range(low, high, bool(found[1]))

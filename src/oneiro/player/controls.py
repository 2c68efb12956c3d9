"""From the keys that a person holds to an action."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from oneiro.core.spec import DTYPES, Field
from oneiro.core.step import Action

_GAMES = {
    "Acrobot": "left, rest, right",
    "Blackjack": "stick, hit",
    "Bricks": "left, stay, right",
    "CartPole": "left, right",
    "Catch": "left, stay, right",
    "CliffWalking": "up, right, down, left",
    "FrozenLake": "left, down, right, up",
    "KeyDoor": "up, right, down, left",
    "LunarLander": "rest, tilt left, up, tilt right",
    "MountainCar": "left, rest, right",
    "Taxi": "down, up, right, left, take passenger, drop passenger",
}
_WORDS = {"up": "ArrowUp", "down": "ArrowDown", "left": "ArrowLeft", "right": "ArrowRight", "fire": "Space"}
_WORDS |= {"forward": "ArrowUp", "backward": "ArrowDown", "attack": "Space", "a": "Space", "b": "KeyX"}
_WORD = "|".join(_WORDS)
_IDLE = ("noop", "rest", "stay")
_DIGITS = [f"Digit{digit}" for digit in "1234567890"]
_PAIRS = [("ArrowLeft", "ArrowRight"), ("ArrowDown", "ArrowUp"), *zip(_DIGITS[::2], _DIGITS[1::2], strict=True)]
_DEAD_ZONE = 0.15


class Binding(NamedTuple):
    keys: tuple[str, ...]
    """Codes that are held together."""
    label: str
    place: int
    """Among the elements of all fields, end to end."""
    value: float


class Controls:
    """One discrete action is played by its name, or by digits. Otherwise each element gets a pair of keys."""

    def __init__(self, fields: Sequence[Field], env_id: str | None, meanings: Sequence[str] | None) -> None:
        self._fields = fields
        self._classes = [count for field in fields for count in field.classes or [0] * field.size]
        self._rest = np.array([count // 2 if count > 2 else 0 for count in self._classes], np.float32)
        self.waits = False
        """Whether no action stands for doing nothing, so that the world must wait for a key."""
        self.labels = element_names(fields)
        if len(self._classes) == 1 and (count := self._classes[0]):
            known = next((text for name, text in _GAMES.items() if name in (env_id or "")), "").split(", ")
            names = [name.lower() for name in meanings or known]
            self.labels = names if len(names) == count > 1 else [f"action {index}" for index in range(count)]
            self.bindings = self._by_name()
        else:
            self.bindings = self._by_element()

    def action(self, keys: Collection[str], axes: Sequence[float], mask: np.ndarray | None = None) -> Action | None:
        """Return the action of one lane, or None while the world waits. A key that `mask` forbids does nothing."""
        held = [binding for binding in self.bindings if all(key in keys for key in binding.keys)]
        values, waits = self._rest.copy(), self.waits
        if mask is not None:
            allowed = np.split(mask[0], np.cumsum(np.maximum(self._classes, 1))[:-1])
            held = [each for each in held if not self._classes[each.place] or allowed[each.place][int(each.value)]]
            for place, part in enumerate(allowed):
                if not part[int(values[place])]:
                    values[place], waits = part.argmax(), True
        if waits and not held:
            return None
        for binding in sorted(held, key=lambda binding: len(binding.keys)):  # The longest chord wins.
            values[binding.place] = binding.value
        for place, axis in enumerate(axes[: len(values)]):
            if not self._classes[place] and abs(axis) > _DEAD_ZONE:
                values[place] = np.clip(-axis if place % 2 else axis, -1, 1)  # A stick's second axis points down.
        parts = np.split(values, np.cumsum([field.size for field in self._fields])[:-1])
        return {f.key: x.reshape(1, *f.shape).astype(DTYPES[f.kind]) for f, x in zip(self._fields, parts, strict=True)}

    def describe(self) -> list[dict[str, Any]]:
        return [{"keys": binding.keys, "label": binding.label} for binding in self.bindings]

    def _by_name(self) -> list[Binding]:
        if len(self.labels) == 1:
            return []
        idle = [index for index, name in enumerate(self.labels) if name in _IDLE]
        self._rest[0], self.waits, digits = idle[0] if idle else 0, not idle, iter(_DIGITS)
        bindings: list[Binding] = []
        for index, name in enumerate(self.labels):
            if index not in idle:
                words = re.findall(_WORD, " ".join(re.findall(rf"\b(?:{_WORD})+\b", name.replace("_", " "))))
                if not (keys := tuple(_WORDS[word] for word in words)) or keys in (each.keys for each in bindings):
                    keys = (next(digits, ""),)
                bindings += [Binding(keys, name, 0, index)] if all(keys) else []
        return bindings

    def _by_element(self) -> list[Binding]:
        bindings = []
        for place, (name, count, (less, more)) in enumerate(zip(self.labels, self._classes, _PAIRS, strict=False)):
            bindings += [] if count in (1, 2) else [Binding((less,), f"{name} −", place, 0 if count else -1)]
            bindings.append(Binding((more,), f"{name} +", place, count - 1 if count else 1))
        return bindings


def element_names(fields: Sequence[Field]) -> list[str]:
    return [f"{field.key}[{index}]" if field.size > 1 else field.key for field in fields for index in range(field.size)]

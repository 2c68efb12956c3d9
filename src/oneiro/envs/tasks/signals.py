"""Read a task's signals, and show some of them to the agent."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.spaces import FlatSpace
from oneiro.core.step import Array
from oneiro.envs.tasks.settings import Signal

INPUTS = "signals"
"""The key under which the agent observes signals."""


class Sensor:
    """Reads values whose leading axes are `lanes`, and gives them as `number` converts them."""

    def __init__(
        self,
        signals: Mapping[str, Signal],
        space: spaces.Space,
        number: Callable[[Any], Array] = float,
        lanes: tuple[int, ...] = (),
    ) -> None:
        self._signals, self._number, self._lanes = signals, number, lanes
        self._observations = FlatSpace(space, "obs")
        self.needs_ram = any(signal.ram for signal in signals.values())
        self._needs_obs = any(signal.obs is not None for signal in signals.values())
        leaves = self._observations.leaves
        for name, signal in signals.items():
            if signal.obs is not None and signal.obs not in leaves:
                raise OneiroError(
                    f"the signal {name} reads the observation {signal.obs}, which does not exist",
                    suggest(signal.obs, leaves),
                )

    def read(self, obs: Any, info: Mapping[str, Any], ram: Any = None, *, first: bool = False) -> dict[str, Array]:
        """Many environments fill `info` only from their first step on, so at a reset it may lack a key."""
        flat = self._observations.flatten(obs) if self._needs_obs else {}
        readings = {}
        for name, signal in self._signals.items():
            if signal.ram:
                value: Any = _from_ram(name, signal, ram)
            elif signal.obs is not None:
                value = self._element(name, signal, flat[signal.obs])
            elif signal.info is not None and signal.info in info:
                value = self._element(name, signal, info[signal.info])
            elif signal.default is not None or first:
                value = math.nan if signal.default is None else signal.default
            else:
                keys = [str(key) for key in info if not str(key).startswith("_")]
                raise OneiroError(
                    f"the signal {name} reads info[{signal.info!r}], which the environment does not give",
                    suggest(str(signal.info), keys, "" if keys else "its info is empty; read an observation instead"),
                    "for a key that comes only now and then, give the signal a default",
                )
            readings[name] = self._number(value)
        return readings

    def _element(self, name: str, signal: Signal, value: Any) -> Any:
        if signal.index is None and isinstance(value, int | float):
            return value
        array = value if hasattr(value, "dtype") else np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise OneiroError(f"the signal {name} reads {value!r}, which is not a number", "read another key")
        array = array.reshape(*self._lanes, -1)
        size = array.shape[-1]
        if size != 1 if signal.index is None else signal.index >= size:
            raise OneiroError(
                f"the signal {name} reads an array of {size:,} number{'s' * (size != 1)}",
                f"give it an index from 0 to {size - 1}",
            )
        return array[..., signal.index or 0]


def signal_fault(name: str) -> OneiroError:
    """Reporting such a value as 0 could meet a goal, and no mean can be taken of it."""
    return OneiroError(
        f"the signal {name} is missing, NaN or infinite",
        "make the environment give a finite number; for a key that comes only now and then, give the signal a default",
    )


def _from_ram(name: str, signal: Signal, ram: Any) -> int:
    assert signal.ram
    if ram is None:
        raise OneiroError(
            f"the signal {name} reads RAM, which only a single emulator with get_ram() has",
            "read an observation or info instead",
        )
    if max(signal.ram) >= len(ram):
        raise OneiroError(
            f"the signal {name} reads the address {max(signal.ram):#x}, which does not exist",
            f"the RAM ends at {len(ram) - 1:#x}",
        )
    cells, value = [int(ram[address]) for address in signal.ram], 0
    if signal.encoding in ("unsigned", "signed"):
        return int.from_bytes(cells, signed=signal.encoding == "signed")
    for cell in cells:
        value = 100 * value + 10 * (cell >> 4) + (cell & 15) if signal.encoding == "bcd" else 10 * value + (cell & 15)
    return value


def space_with_inputs(space: spaces.Space, count: int) -> spaces.Dict:
    """Return the space with one more key. Its other flat keys stay as they were."""
    named = _parts(space.spaces if isinstance(space, spaces.Dict | spaces.Tuple) else space, _is_tuple(space))
    if INPUTS in named:
        raise OneiroError(f"the environment already observes {INPUTS!r}, the key of task.inputs", "rename its key")
    return spaces.Dict([*named.items(), (INPUTS, spaces.Box(-np.inf, np.inf, (count,)))])


def with_inputs(obs: Any, space: spaces.Space, inputs: Array) -> dict[str, Any]:
    """Return an observation of `space` as one of `space_with_inputs`."""
    return _parts(obs, _is_tuple(space)) | {INPUTS: inputs}


def input_values(signals: Mapping[str, Array], names: Iterable[str], xp: Any = np) -> Array:
    values = xp.stack([xp.asarray(signals[name], np.float32) for name in names], -1)
    return xp.where(values == values, values, 0)


def _is_tuple(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Tuple)


def _parts(whole: Any, is_tuple: bool) -> dict[str, Any]:
    if is_tuple:
        return {str(index): part for index, part in enumerate(whole)}
    return dict(whole) if isinstance(whole, Mapping) else {"obs": whole}

"""Gymnasium's nested spaces as flat dicts of arrays, and as JSON."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError

Leaf: TypeAlias = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
Path: TypeAlias = tuple[Any, ...]


class FlatSpace:
    """The leaves of a space by key: their paths joined by "/", or `name` if nothing is nested."""

    def __init__(self, space: spaces.Space, name: str) -> None:
        self.space = space
        self._name = name
        found = sorted(_walk(space, ()), key=lambda pair: self._key(pair[0]))
        self.paths = {self._key(path): path for path, _ in found}
        self.leaves: dict[str, Leaf] = {}
        for path, leaf in found:
            key = self._key(path)
            if not isinstance(leaf, Leaf):
                raise OneiroError(
                    f"the {name} space holds a {type(leaf).__name__} at key {key!r}, which has no fixed shape",
                    "drop that key or wrap the environment so that it is a Box, Discrete, MultiDiscrete or MultiBinary",
                )
            if key in self.leaves:
                raise OneiroError(f"two parts of the {name} space have the key {key!r}", "rename one")
            self.leaves[key] = leaf
        if not self.leaves:
            raise OneiroError(f"the {name} space is empty", "give it at least one part")
        self._nested = not isinstance(space, Leaf)
        self._forms = [(key, leaf.shape or (), np.dtype(leaf.dtype)) for key, leaf in self.leaves.items()]
        self.unflatten = self._builder(space, ())
        """From a function that gives each key's value to a value in this space."""

    def flatten(self, value: Any) -> dict[str, Any]:
        flat = {}
        for key, path in self.paths.items():
            part = value
            try:
                for name in path:
                    part = part[name]
            except (KeyError, IndexError, TypeError):
                raise ValueError(f"it has no part {key!r}, which its space promises") from None
            flat[key] = part
        return flat

    def arrays(self, value: Any) -> dict[str, np.ndarray]:
        """Flatten one value into arrays of its leaves' shapes and dtypes, or raise ValueError."""
        flat = self.flatten(value) if self._nested else {self._name: value}
        for key, shape, dtype in self._forms:
            array = cast(key, flat[key], dtype)
            flat[key] = array if array.shape == shape else reshaped(key, array, shape)
        return flat

    def store(self, value: Any, batch: dict[str, np.ndarray], row: int) -> None:
        """Copy one value into a row of a flat batch, or raise ValueError."""
        key, shape, dtype = self._forms[0]
        if type(value) is np.ndarray and value.dtype is dtype and value.shape == shape and not self._nested:
            batch[key][row] = value  # The usual case, once for every lane and step.
        else:
            for key, array in self.arrays(value).items():
                batch[key][row] = array

    def rows(self, batch: dict[str, np.ndarray]) -> Sequence[Any] | np.ndarray:
        """Return one value in this space for each row of a flat batch."""
        if not self._nested:
            return batch[self._name]
        return [
            self.unflatten(dict(zip(batch, row, strict=True)).__getitem__) for row in zip(*batch.values(), strict=True)
        ]

    def value(self, flat: dict[str, Any]) -> Any:
        """Return one value in this space, as fresh NumPy arrays of its dtypes."""
        return self.unflatten(lambda key: np.array(flat[key], self.leaves[key].dtype)[()])

    def _key(self, path: Path) -> str:
        return "/".join(map(str, path)) if path else self._name

    def _builder(self, space: spaces.Space, path: Path) -> Callable[[Callable[[str], Any]], Any]:
        if isinstance(space, spaces.Dict):
            named = {name: self._builder(part, (*path, name)) for name, part in space.items()}
            return lambda get: {name: build(get) for name, build in named.items()}
        if isinstance(space, spaces.Tuple):
            ordered = [self._builder(part, (*path, index)) for index, part in enumerate(space)]
            return lambda get: tuple(build(get) for build in ordered)
        key = self._key(path)
        return lambda get: get(key)


class Choices(spaces.Discrete):
    """A table of named actions in another space. It is stored whole, so an agent can always tell what it chose."""

    def __init__(self, original: spaces.Space, names: Sequence[str], rows: Mapping[str, Any]) -> None:
        super().__init__(len(names))
        self.original, self.names, self._flat = original, list(names), FlatSpace(original, "action")
        self.rows = {key: np.array(rows[key], leaf.dtype) for key, leaf in self._flat.leaves.items()}

    def chosen(self, index: Any, xp: Any = np) -> Any:
        """Return a fresh value in the original space, or a batch of them."""
        return self._flat.unflatten(lambda key: xp.take(self.rows[key], index, 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return Choices, (self.original, self.names, self.rows)


def cast(key: str, value: Any, dtype: Any) -> np.ndarray:
    """Convert to `dtype`, or raise ValueError if it holds whole numbers and that would change a value."""
    array = np.asarray(value)
    if array.dtype == dtype or dtype.kind == "f":
        return np.asarray(value, dtype)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{key!r} holds NaN or infinity")
    whole = array.astype(dtype)
    if np.count_nonzero(changed := whole != array):
        raise ValueError(f"{key!r} holds {array[changed].flat[0]}, which its space's {dtype} cannot hold")
    return whole


def reshaped(key: str, array: Any, shape: tuple[int, ...]) -> Any:
    """Add or drop axes of length 1 to reach `shape`, or raise ValueError."""
    if [side for side in array.shape if side != 1] != [side for side in shape if side != 1]:
        raise ValueError(f"{key!r} has shape {array.shape}, but its space has {shape}")
    return array.reshape(shape)


def _walk(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for name, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _walk(part, (*path, name))
    else:
        yield path, space


def to_json(space: spaces.Space) -> dict[str, Any]:
    """Describe a space that `FlatSpace` accepts."""
    match space:
        case spaces.Dict():
            return {"type": "Dict", "parts": [[name, to_json(part)] for name, part in space.items()]}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [to_json(part) for part in space]}
        case spaces.Box():
            details = {"low": _bound(space.low), "high": _bound(space.high), "shape": space.shape}
            return {"type": "Box", "dtype": str(space.dtype), **details}
        case Choices():
            rows = {key: value.tolist() for key, value in space.rows.items()}
            return {"type": "Choices", "original": to_json(space.original), "names": space.names, "rows": rows}
        case spaces.Discrete():
            return {
                "type": "Discrete",
                "dtype": str(space.dtype),
                "n": int(space.n),
                "start": int(space.start),
            }
        case spaces.MultiDiscrete():
            counts = {"n": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "dtype": str(space.dtype), **counts}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.n}
    raise TypeError(f"{space} has no JSON form")


def from_json(data: Mapping[str, Any]) -> spaces.Space:
    match data["type"]:
        case "Dict":
            return spaces.Dict([(name, from_json(part)) for name, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple([from_json(part) for part in data["parts"]])
        case "Box":
            low, high = (np.array(data[side], data["dtype"]) for side in ("low", "high"))
            return spaces.Box(np.full(data["shape"], low), np.full(data["shape"], high), dtype=data["dtype"])
        case "Choices":
            return Choices(from_json(data["original"]), data["names"], data["rows"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
    raise ValueError(f"unknown type of space {data['type']!r}")


def _bound(values: np.ndarray) -> Any:
    """Return one number if all are equal. JSON has no infinity, so that is written as text."""
    if values.size and (values == values.flat[0]).all():
        values = values.ravel()[:1].reshape(())
    return np.where(np.isinf(values), values.astype(str), values.astype(object)).tolist()

"""Run a graph in NumPy. The graph is data: a list of operators, named and defined as in ONNX's opset 18."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Array = np.ndarray
_Step = tuple[Callable[..., Any], Sequence[str], Sequence[str]]


def _divide(x: Array, y: Array) -> Array:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


def _slice(x: Array, starts: Array, ends: Array, axes: Array, steps: Array) -> Array:
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes.tolist(), starts.tolist(), ends.tolist(), steps.tolist(), strict=True):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _pad(x: Array, margins: Array, value: Array) -> Array:
    before, after = margins.reshape(2, -1).tolist()
    padded = np.full([sum(sides) for sides in zip(before, x.shape, after, strict=True)], value, x.dtype)
    padded[tuple(slice(start, start + side) for start, side in zip(before, x.shape, strict=True))] = x
    return padded


def _product(x: Array, y: Array) -> Array:
    if y.ndim == 2:  # One large product, where `@` would make one for each lane.
        return x.reshape(-1, len(y)).dot(y).reshape(*x.shape[:-1], -1)
    return x @ y


def _convolve(x: Array, weight: Array, *, strides: list[int], dilations: list[int], group: int) -> Array:
    axes = range(2, x.ndim)
    reach = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[2:], dilations, strict=True)]
    steps = tuple(slice(None, None, n) for n in (1, 1, *strides, *dilations))
    windows = sliding_window_view(x, reach, tuple(axes))[steps]
    summed = ([1, *range(x.ndim, windows.ndim)], [1, *axes])
    pairs = zip(np.split(windows, group, 1), np.split(weight, group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*pair, summed) for pair in pairs], -1), -1, 1)


def _softmax(x: Array, *, axis: int) -> Array:
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def _top(x: Array, count: Array, *, axis: int, largest: int) -> tuple[Array, Array]:
    order = np.argsort(-x if largest else x, axis, kind="stable").take(np.arange(count[0]), axis)
    return np.take_along_axis(x, order, axis), order.astype(np.int64)


def _running_sum(x: Array, axis: Array, *, reverse: int) -> Array:
    turn = functools.partial(np.flip, axis=int(axis)) if reverse else np.asarray
    return turn(np.cumsum(turn(x), int(axis), x.dtype))


def _scatter(x: Array, rows: Array, updates: Array, *, reduction: str) -> Array:
    x = x.copy()
    if reduction == "none":
        x[rows[..., 0]] = updates
    else:
        {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction].at(
            x, rows[..., 0], updates
        )
    return x


def _reducer(combine: np.ufunc) -> Callable[..., Array]:
    return lambda x, axes, keepdims: combine.reduce(x, tuple(axes.tolist()), x.dtype, keepdims=bool(keepdims))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "ArgMax": lambda x, axis, keepdims: x.argmax(axis, keepdims=bool(keepdims)).astype(np.int64),
    "ArgMin": lambda x, axis, keepdims: x.argmin(axis, keepdims=bool(keepdims)).astype(np.int64),
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Cast": lambda x, to: x.astype(to),
    "Ceil": np.ceil,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": _convolve,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "CumSum": _running_sum,
    "Div": _divide,
    "Equal": np.equal,
    "Erf": _erf,
    "Exp": np.exp,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist()))),
    "Floor": np.floor,
    "Gather": lambda x, rows, axis: x.take(rows, axis),
    "GatherElements": lambda x, places, axis: np.take_along_axis(x, places, axis),
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Identity": np.asarray,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "MatMul": _product,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mod": lambda x, y, fmod: np.fmod(x, y),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pad": _pad,
    "Pow": np.power,
    "Range": lambda start, stop, step: np.arange(start, stop, step, dtype=np.int64),
    "Reciprocal": np.reciprocal,
    "ReduceMax": _reducer(np.maximum),
    "ReduceMin": _reducer(np.minimum),
    "ReduceProd": _reducer(np.multiply),
    "ReduceSum": _reducer(np.add),
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Round": np.rint,
    "ScatterND": _scatter,
    "Shape": lambda x, end: np.array(x.shape[:end], np.int64),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Slice": _slice,
    "Softmax": _softmax,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "TopK": _top,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Where": np.where,
    "Xor": np.logical_xor,
}


def interpreted(graph: dict[str, Any], arrays: dict[str, Array]) -> Callable[[dict[str, Array]], dict[str, Array]]:
    """Return the graph as a function. What depends on `arrays` alone is computed now."""
    fixed, varying = dict(arrays), []
    with np.errstate(all="ignore"):
        for node in graph["nodes"]:
            if node["operator"] != "Loop" and all(name in fixed for name in node["inputs"]):
                _run(_prepared([node], fixed), fixed)
            else:
                varying.append(node)
    read = {*_reads(varying), *graph["outputs"]}
    values: dict[str, Array] = {}
    steps, fixed = _prepared(varying, values), {name: x for name, x in fixed.items() if name in read}

    def call(inputs: dict[str, Array]) -> dict[str, Array]:
        values.update(fixed)
        values.update(inputs)
        try:
            with np.errstate(all="ignore"):  # Both sides of a choice are computed, as in JAX.
                _run(steps, values)
            return {name: np.array(values[name]) for name in graph["outputs"]}
        finally:
            values.clear()

    return call


def _reads(nodes: list[dict[str, Any]]) -> list[str]:
    inner = [name for node in nodes if "body" in node for name in _reads(node["body"]["nodes"])]
    return inner + [name for node in nodes for name in node["inputs"]]


def _prepared(nodes: list[dict[str, Any]], values: dict[str, Array]) -> list[_Step]:
    def function(node: dict[str, Any]) -> Callable[..., Any]:
        if node["operator"] == "Loop":
            return functools.partial(_loop, node["body"], _prepared(node["body"]["nodes"], values), values)
        operator = OPERATORS[node["operator"]]
        return functools.partial(operator, **node["attributes"]) if node["attributes"] else operator

    return [(function(node), node["inputs"], node["outputs"]) for node in nodes]


def _run(steps: list[_Step], values: dict[str, Array]) -> None:
    for function, inputs, outputs in steps:
        result = function(*[values[name] for name in inputs])
        if type(result) is tuple:
            values.update(zip(outputs, result, strict=True))
        else:
            values[outputs[0]] = result


def _loop(
    body: dict[str, Any], steps: list[_Step], values: dict[str, Array], times: Array, *carried: Array
) -> tuple[Array, ...]:
    """The first of what is `carried` says whether to go on. The body's further outputs are stacked."""
    rows = []
    for turn in range(int(times)):
        if not carried[0]:
            break
        values.update(zip(body["inputs"], (np.array(turn, np.int64), *carried), strict=True))
        _run(steps, values)
        results = tuple(values[name] for name in body["outputs"])
        carried = results[: len(carried)]
        rows.append(results[len(carried) :])
    return (*carried[1:], *map(np.stack, zip(*rows, strict=True)))

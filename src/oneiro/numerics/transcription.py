"""Rewrite a small JAX function as straight-line NumPy.

Calling a compiled program from Python costs about 50 µs before it computes anything, and a small network
takes NumPy less than half of that in all. The function is traced, so there is nothing to write twice.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

Flat = Callable[[Sequence[Any]], list[Any]]
"""A function from a list of arrays to a list of arrays."""

# Beyond either of these, XLA's fused loops win back the cost of the call.
_MOST_OPERATIONS, _MOST_ARITHMETIC = 60, 250_000
_DTYPES = ("bool", "uint8", "int32", "float32")

_ELEMENTWISE = {
    "add": "np.add({0}, {1})",
    "sub": "np.subtract({0}, {1})",
    "mul": "np.multiply({0}, {1})",
    "max": "np.maximum({0}, {1})",
    "min": "np.minimum({0}, {1})",
    "eq": "np.equal({0}, {1})",
    "gt": "np.greater({0}, {1})",
    "lt": "np.less({0}, {1})",
    "tanh": "np.tanh({0})",
    "exp": "np.exp({0})",
    "log": "np.log({0})",
    "expm1": "np.expm1({0})",
    "sqrt": "np.sqrt({0})",
    "logistic": "0.5 + 0.5 * np.tanh(0.5 * {0})",
}


@dataclass(frozen=True, eq=False)
class _Value:
    """One line of the program. Its code names its inputs as {0}, {1} and so on, and is None if NumPy has none."""

    code: str | None
    inputs: tuple["_Value", ...]
    shape: tuple[int, ...]
    varies: bool
    arithmetic: int = 0


def transcribe(
    function: Callable[..., list[Any]], fixed: Sequence[Any], varying: Sequence[Any]
) -> Callable[[Sequence[Any]], Flat] | None:
    """Return `bind`, where `bind(fixed)(varying)` is `function(fixed, varying)` to rounding, for arrays like these.

    What depends on `fixed` alone is computed in `bind`. The result is None if the function is too large to
    gain, or uses an operation or a dtype that is not translated.
    """
    traced = jax.make_jaxpr(function)(fixed, varying)
    constants: list[np.ndarray] = []
    sources = [*(f"fixed[{i}]" for i in range(len(fixed))), *(f"varying[{i}]" for i in range(len(varying)))]
    arguments = [
        _Value(
            f"np.asarray({source}, '{aval.dtype}')" if str(aval.dtype) in _DTYPES else None,
            (),
            aval.shape,
            source.startswith("varying"),
        )
        for source, aval in zip(sources, traced.in_avals, strict=True)
    ]
    results = _translate(traced, arguments, constants)

    names: dict[_Value, str] = {}
    lines: dict[bool, list[str]] = {False: [], True: []}

    def write(value: _Value) -> str:
        if value not in names:
            if value.code is None or len(names) > 4 * _MOST_OPERATIONS:
                raise NotImplementedError
            code = value.code.format(*map(write, value.inputs))
            names[value] = f"v{len(names)}"
            lines[value.varies].append(f"{names[value]} = {code}")
        return names[value]

    try:
        lines[True].append(f"return [{', '.join([write(result) for result in results])}]")
    except (NotImplementedError, RecursionError):
        return None
    if len(lines[True]) > _MOST_OPERATIONS or sum(v.arithmetic for v in names if v.varies) > _MOST_ARITHMETIC:
        return None
    body = [*lines[False], "def call(varying):", *(f" {line}" for line in lines[True]), "return call"]
    # The source holds only this module's templates, shapes and dtypes: no text from outside reaches it.
    scope: dict[str, Any] = {"np": np, "constants": constants}
    exec("\n ".join(["def bind(fixed):", *body]), scope)
    return scope["bind"]


def _translate(traced: Any, arguments: Sequence[_Value], constants: list[np.ndarray]) -> list[_Value]:
    def constant(array: Any, aval: Any) -> _Value:
        if str(aval.dtype) not in _DTYPES:
            return _Value(None, (), aval.shape, varies=False)
        constants.append(np.asarray(array, aval.dtype))
        return _Value(f"constants[{len(constants) - 1}]", (), aval.shape, varies=False)

    def read(atom: Any) -> _Value:
        return constant(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

    jaxpr = traced.jaxpr
    values = dict(zip(jaxpr.invars, arguments, strict=True))
    values |= {var: constant(array, var.aval) for var, array in zip(jaxpr.constvars, traced.consts, strict=True)}
    for equation in jaxpr.eqns:
        inputs = [read(atom) for atom in equation.invars]
        if inner := {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}.get(equation.primitive.name):
            outputs = _translate(equation.params[inner], inputs, constants)
        elif equation.primitive.multiple_results or str(equation.outvars[0].aval.dtype) not in _DTYPES:
            outputs = [_Value(None, (), (), varies=True)] * len(equation.outvars)
        else:
            outputs = [_operation(equation, inputs)]
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _operation(equation: Any, inputs: list[_Value]) -> _Value:
    name, options, result = equation.primitive.name, equation.params, equation.outvars[0].aval
    shape, varies, arithmetic = result.shape, any(value.varies for value in inputs), math.prod(result.shape)
    code = _ELEMENTWISE.get(name)
    match name:
        case "stop_gradient":
            return inputs[0]
        case "div" if result.dtype == np.float32:
            code = "np.divide({0}, {1})"
        case "select_n" if equation.invars[0].aval.dtype == np.bool_:
            code = "np.where({0}, {2}, {1})"
    if code:
        # NumPy is quickest on equal shapes, and a fixed operand has to be widened only once.
        inputs = [value if value.varies or not varies else _widened(value, shape) for value in inputs]
    match name:
        case "integer_pow":
            code = f"{{0}} ** {options['y']}"
        case "convert_element_type":
            code = f"{{0}}.astype('{result.dtype}')"
        case "reshape" | "squeeze" if options.get("dimensions") is None or name == "squeeze":
            code = f"{{0}}.reshape({shape})"
        case "broadcast_in_dim":
            sides = dict(zip(options["broadcast_dimensions"], inputs[0].shape, strict=True))
            thin = tuple(sides.get(axis, 1) for axis in range(len(shape)))
            return _widened(_Value(f"{{0}}.reshape({thin})", (inputs[0],), thin, varies), shape)
        case "slice":
            bounds = zip(
                options["start_indices"], options["limit_indices"], options["strides"] or [1] * len(shape), strict=True
            )
            code = f"{{0}}[{', '.join(f'{start}:{stop}:{step}' for start, stop, step in bounds)}]"
        case "concatenate":
            code = f"np.concatenate([{', '.join(f'{{{i}}}' for i in range(len(inputs)))}], {options['dimension']})"
        case "iota":
            code = f"np.indices({shape}, '{result.dtype}')[{options['dimension']}]"
        case "argmax":
            code = f"{{0}}.argmax({options['axes'][0]}).astype('{result.dtype}')"
        case "reduce_sum":
            code = f"np.add.reduce({{0}}, {tuple(options['axes'])}, '{result.dtype}')"
        case "transpose":
            code = f"{{0}}.transpose({options['permutation']})"
        case "gather" if _picks_columns(equation):
            code = "{0}.take({1}[..., 0], 1, mode='clip')"
        case "dot_general" if _is_matrix_product(equation):
            code = "{0}.dot({1})" if len(shape) == 2 else "np.matmul({0}, {1})"
            arithmetic *= inputs[1].shape[-2]
    return _Value(code, tuple(inputs), shape, varies, arithmetic)


def _widened(value: _Value, shape: tuple[int, ...]) -> _Value:
    if value.shape == shape:
        return value
    return _Value(f"np.full({shape}, {{0}})", (value,), shape, value.varies, math.prod(shape))


def _is_matrix_product(equation: Any) -> bool:
    """Whether this is `a @ b`, for two matrices, a stack and a matrix, or two stacks."""
    left, right = (atom.aval for atom in equation.invars)
    stacked = (0,) * (right.ndim == 3)
    plain = equation.params["dimension_numbers"] == (((left.ndim - 1,), (right.ndim - 2,)), (stacked, stacked))
    return plain and 2 <= right.ndim <= left.ndim <= 3 and left.dtype == right.dtype == np.float32


def _picks_columns(equation: Any) -> bool:
    """Whether this is `matrix[:, indices]`."""
    options, matrix = equation.params, equation.invars[0].aval
    return (
        options["dimension_numbers"] == jax.lax.GatherDimensionNumbers((0,), (1,), (1,))
        and options["slice_sizes"] == (matrix.shape[0], 1)
        and options["mode"] != jax.lax.GatherScatterMode.FILL_OR_DROP
    )

"""Count the multiplications that one device does in a compiled program, from XLA's final text of it."""

import functools
import math
import re

import jax.extend

_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_ARRAY = re.compile(r"%(\S+) = \w+\[([\d,]*)\]")
_PRODUCT = re.compile(r"%(\S+) = \S+ (dot|convolution)\(%([^,]+), %([^)]+)\)")
_CALLED = re.compile(r"\w+(?:calls|body|apply|computations?)=(?:\{[^}]*\}|%[^\s,]+)|(?:calls|body)=%[^\s,]+")


def heavy_programs():
    """Return, by name, the multiplications and the number of devices of the heaviest program that is alive."""
    programs = {}
    for executable in jax.extend.backend.get_backend().live_executables():
        module = executable.hlo_modules()[0]
        found = (multiplications(module.to_string()), len(executable.local_devices()))
        programs[module.name] = max(found, programs.get(module.name, found))
    return programs


def multiplications(text):
    """Count those of matrix products and convolutions, through every turn of a loop and both sides of a branch."""
    computations = {"" if entry else name: body for entry, name, body in _COMPUTATION.findall(text)}

    @functools.cache
    def count(name):
        body, total = computations[name], 0
        shapes = {array: [int(side) for side in sides.split(",") if side] for array, sides in _ARRAY.findall(body)}
        for line in body.splitlines():
            if product := _PRODUCT.search(line):
                result, kind, left, right = product.groups()
                total += math.prod(shapes[result]) * _terms(line, kind, shapes[left], shapes[right])
            turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
            called = re.findall(r"%([^\s,}]+)", " ".join(_CALLED.findall(line)))
            total += int(turns[1] if turns else 1) * sum(map(count, called))
        return total

    return count("")


def _terms(line, kind, left, right):
    """Return how many products are summed for each number of the result."""
    if kind == "dot":
        summed = re.search(r"lhs_contracting_dims=\{([\d,]*)\}", line)[1]
        return math.prod(left[int(axis)] for axis in summed.split(",") if axis)
    return math.prod(right) // right[re.search(r"dim_labels=\w+_(\w+)", line)[1].index("o")]

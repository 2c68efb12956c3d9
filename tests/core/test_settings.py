from dataclasses import dataclass, field

import numpy as np
import pytest

from oneiro import OneiroError
from oneiro.core.settings import Count, Fraction, build, dump, schema


@dataclass(frozen=True)
class Inner:
    discount: Fraction = 0.5
    """How much later counts."""
    widths: tuple[Count, ...] = (4,)


@dataclass(frozen=True)
class Outer:
    steps: Count
    inner: Inner = field(default_factory=Inner)


@pytest.mark.parametrize("steps", [1000, 1e3, np.int64(1000), np.float32(1000)])
def test_a_whole_number_of_any_type_becomes_an_int(steps):
    assert repr(build(Outer, {"steps": steps}).steps) == "1000"


def test_dumped_settings_build_the_same_again():
    values = {"steps": 1, "inner": {"discount": 1.0, "widths": [2, 3]}}
    assert build(Outer, values) == Outer(1, Inner(1.0, (2, 3)))
    assert dump(build(Outer, values)) == values


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "the setting steps is missing"),
        ({"step": 1}, r"unknown setting step\ndid you mean steps\?"),
        ({"steps": 1, "gamma": 1}, r"did you mean inner.discount\?"),
        ({"steps": 1, "inner": {"zzz": 1}}, "choose from inner.discount, inner.widths"),
        ({"steps": True}, "steps cannot be True\nit should be a number"),
        ({"steps": 1.5}, "steps cannot be 1.5"),
        ({"steps": 1, "inner": {"discount": float("nan")}}, "inner.discount cannot be nan"),
        ({"steps": 1, "inner": {"widths": 4}}, "should be a list"),
        ({"steps": 1, "inner": {"widths": [4, 0]}}, "inner.widths.1 cannot be 0"),
        ({"steps": 1, "inner": 3}, "is a section; set its parts, such as inner.discount"),
    ],
)
def test_a_bad_setting_is_explained(values, message):
    with pytest.raises(OneiroError, match=message):
        build(Outer, values)


def test_the_schema_carries_each_settings_bounds_and_docstring():
    discount = schema(Outer)["$defs"]["Inner"]["properties"]["discount"]
    assert (discount["description"], discount["minimum"], discount["maximum"]) == ("How much later counts.", 0, 1)

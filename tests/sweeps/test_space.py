import math
import statistics

import pytest

from oneiro import OneiroError
from oneiro.sweeps.space import Range, draw, parse_axis, parse_words


@pytest.mark.parametrize(
    ("text", "axis"),
    [
        ("1e-3,3e-3", [0.001, 0.003]),
        ("[64,64],[32],[]", [[64, 64], [32], []]),
        ("[64,64]", [[64, 64]]),
        ("{start: 1, end: 0},0.5", [{"start": 1, "end": 0}, 0.5]),
        ("'a,b',\"c]\",it's,null", ["a,b", "c]", "it's", None]),
        ("../up,atari:pong", ["../up", "atari:pong"]),
        ("0..2,7,9..10", [0, 1, 2, 7, 9, 10]),
        ("-1..3", Range(-1, 3)),
        ("log:1e-4..0.5", Range(1e-4, 0.5, log=True)),
    ],
)
def test_values_are_read_as_meant(text, axis):
    assert parse_axis("key", text) == axis


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["seed"], "not KEY=VALUES"),
        (["seed=1,"], "empty value"),
        (["seed=1", "seed=2"], "given twice"),
        (["seed=7..0"], "runs backwards"),
        (["rate=log:0..1"], "no logarithm"),
        (["rate=0..1e999"], "finite"),
        (["rate=0.1..0.2,0.5"], "no list of values"),
        (["seed=0..99999999999,1"], "more than 100,000"),
        (["hidden=[64,64"], "not valid YAML"),
    ],
)
def test_bad_values_are_refused(words, message):
    with pytest.raises(OneiroError, match=message):
        parse_words(words)


def test_draws_are_uniform_on_their_scale_and_reach_both_ends():
    def drawn(axis):
        return [draw("key", axis, 0, number) for number in range(2000)]

    assert statistics.fmean(map(math.log10, drawn(Range(1e-4, 1.0, log=True)))) == pytest.approx(-2, abs=0.1)
    assert statistics.fmean(drawn(Range(1e-4, 1.0))) == pytest.approx(0.5, abs=0.03)
    assert set(drawn(Range(1, 4))) == set(drawn(Range(1, 4, log=True))) == set(drawn([1, 2, 3, 4])) == {1, 2, 3, 4}

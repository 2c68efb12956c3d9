import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from oneiro import OneiroError
from oneiro.core.spaces import FlatSpace, from_json, to_json
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings
from tests.envs.toys import is_exactly_in

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
shapes = array_shapes(max_dims=2, max_side=3)


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from(["float16", "float32", "float64", "int8", "int64", "uint8"])))
    lows, highs = ([-np.inf, -7.3, 0, 0.1], [0.1, 1, 99.9, np.inf]) if dtype.kind == "f" else ([0, 3], [3, 100])
    shape = draw(shapes)
    low, high = (draw(arrays(float, shape, elements=st.sampled_from(side))).astype(dtype) for side in (lows, highs))
    return spaces.Box(low, high, dtype=dtype)


@st.composite
def multi_discretes(draw):
    shape = draw(shapes)
    counts, start = (draw(arrays(int, shape, elements=st.integers(low, 5))) for low in (1, -5))
    return spaces.MultiDiscrete(counts, draw(st.sampled_from([np.int8, np.int64])), start=start)


any_space = st.recursive(
    boxes()
    | multi_discretes()
    | st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-9, 9))
    | st.builds(spaces.MultiBinary, st.integers(1, 4) | shapes),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text("abé .", min_size=1, max_size=2), parts, min_size=1, max_size=3).map(
            lambda named: spaces.Dict(list(named.items()))
        )
    ),
    max_leaves=5,
)


@quick
@given(any_space)
def test_a_space_survives_strict_json(space):
    restored = from_json(json.loads(json.dumps(to_json(space), allow_nan=False)))
    assert restored == space
    assert repr(restored) == repr(space)


@quick
@given(any_space)
def test_a_value_survives_flattening(space):
    space.seed(0)
    value, flat = space.sample(), FlatSpace(space, "obs")
    batch = {key: array[None] for key, array in flat.arrays(value).items()}
    assert data_equivalence(flat.rows(batch)[0], value, exact=True)


@quick
@given(any_space, st.floats(-50, 50))
def test_whatever_a_policy_gives_lands_in_the_space_with_its_dtypes(space, number):
    codec = Codec(spaces.Discrete(1), space, EnvSettings())
    action = codec.spec.zero_action(1)
    for field in codec.spec.action:
        action[field.key][0] = np.reshape(field.classes, field.shape) - 1 if field.classes else number
    assert is_exactly_in(space, codec.actions.rows(codec.write(action))[0])


@pytest.mark.parametrize(
    "odd",
    [
        spaces.Text(5),
        spaces.Sequence(spaces.Discrete(2)),
        spaces.Graph(spaces.Discrete(2), None),
        spaces.OneOf([spaces.Discrete(2)]),
    ],
)
def test_a_space_without_a_fixed_shape_is_refused_by_key(odd):
    with pytest.raises(OneiroError, match=f"{type(odd).__name__} at key 'outer/1'"):
        FlatSpace(spaces.Dict(outer=spaces.Tuple([spaces.Discrete(2), odd])), "obs")


def test_empty_spaces_and_clashing_keys_are_refused():
    with pytest.raises(OneiroError, match="empty"):
        FlatSpace(spaces.Dict(), "obs")
    with pytest.raises(OneiroError, match="two parts of the obs space have the key 'a/b'"):
        FlatSpace(spaces.Dict({"a/b": spaces.Discrete(2), "a": spaces.Dict(b=spaces.Discrete(2))}), "obs")


def test_an_unknown_type_in_json_is_not_guessed():
    with pytest.raises(ValueError, match="Text"):
        from_json({"type": "Text", "n": 3})

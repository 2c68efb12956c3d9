import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from oneiro import OneiroError
from oneiro.core.spec import Field
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings

LARGEST = np.finfo(np.float32).max


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_discrete_space_that_starts_at_minus_one_is_counted_from_zero(xp):
    codec = Codec(Discrete(3, start=-1), Discrete(3, start=-1), EnvSettings())
    assert codec.read({"obs": xp.array([-1, 0, 1])}, xp)["obs"].tolist() == [0, 1, 2]
    assert codec.write({"action": xp.arange(3)}, xp)["action"].tolist() == [-1, 0, 1]


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Box(2, 10, (1,)), [2, 2, 6, 10, 10]),
        (Box(-np.inf, np.inf, (1,)), [-3, -1, 0, 1, 3]),
        (Box(-LARGEST, LARGEST, (1,)), [-3, -1, 0, 1, 3]),
        (Box(5, np.inf, (1,)), [5, 5, 6, 7, 9]),
        (Box(-np.inf, -5, (1,)), [-9, -7, -6, -5, -5]),
        (Box(0, 4, (1,), np.int64), [0, 0, 2, 4, 4]),
    ],
)
def test_continuous_actions_are_scaled_to_their_bounds(space, expected, xp):
    action = xp.array([-3, -1, 0, 1, 3], np.float32)[:, None]
    assert Codec(Discrete(1), space, EnvSettings()).write({"action": action}, xp)["action"].ravel().tolist() == expected


def test_the_order_of_dict_keys_does_not_change_the_spec():
    parts = [("b", Discrete(2)), ("a", Box(0, 1, (2,)))]
    one, other = (Codec(Dict(order), Dict(order), EnvSettings()).spec for order in (parts, parts[::-1]))
    assert one == other


def test_stacked_discrete_frames_keep_their_classes():
    spec = Codec(MultiDiscrete([2, 5]), Discrete(2), EnvSettings(frame_stack=2)).spec
    assert spec.obs == (Field("obs", "discrete", (2, 2), (2, 5, 2, 5)),)


def test_too_many_classes_are_refused():
    with pytest.raises(OneiroError, match="'obs' has 1,000,000,000 discrete values"):
        Codec(Discrete(10**9), Discrete(2), EnvSettings())


@pytest.mark.parametrize("settings", [{"grey": True}, {"resize": (8, 8)}])
def test_image_settings_without_an_image_point_to_pixels(settings):
    with pytest.raises(OneiroError, match=r"env\.pixels=true"):
        Codec(Box(0, 1, (4,)), Discrete(2), EnvSettings(**settings))

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from oneiro import OneiroError
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings
from tests.envs.driving import SEEDS, rollout
from tests.envs.toys import Counter

PICTURE = np.random.default_rng(0).integers(256, size=(12, 18, 3), dtype=np.uint8)
both_libraries = pytest.mark.parametrize("xp", [np, jnp])


def read(value, low=0, high=255, xp=np, **settings):
    codec = Codec(Box(low, high, value.shape, value.dtype), Discrete(2), EnvSettings(**settings))
    result = np.asarray(codec.read({"obs": xp.asarray(value[None])}, xp)["obs"][0])
    assert result.shape == codec.spec.obs[0].shape
    return result


@both_libraries
@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (PICTURE, {}, PICTURE),
        (PICTURE.transpose(2, 0, 1), {}, PICTURE),
        (PICTURE.astype(np.float32), {}, PICTURE),
        (PICTURE.transpose(2, 0, 1) / 255, {"high": 1}, PICTURE),
        (PICTURE / 127.5 - 1, {"low": -1, "high": 1, "images": "channels_last"}, PICTURE),
        (PICTURE[..., 0], {}, PICTURE[..., :1]),
        (PICTURE[None, ..., 0], {"grey": True}, PICTURE[..., :1]),
        (PICTURE > 127, {"high": 1}, (PICTURE > 127) * np.uint8(255)),
        (np.tile(PICTURE, 4).transpose(2, 0, 1), {"images": "channels_first"}, np.tile(PICTURE, 4)),
    ],
)
def test_every_layout_gives_the_clean_form(value, options, expected, xp):
    np.testing.assert_array_equal(read(value, xp=xp, **options), expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "options"),
    [((3, 3), {}), ((7, 7, 3), {}), ((10, 10), {"low": -1, "high": 1}), ((12, 12, 3), {"images": "none"})],
)
def test_small_grids_and_matrices_stay_plain_numbers(shape, options):
    value = np.full(shape, 0.25, np.float32)
    np.testing.assert_array_equal(read(value, **options), value, strict=True)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.zeros((12, 12, 12), np.uint8), {}, "channels could be first or last\nset env.images"),
        (np.zeros((12, 12, 3)), {"low": -1, "high": 1}, "does not span 0 to 1 or 0 to 255\nset env.images"),
        (np.zeros((4, 12, 12, 3), np.uint8), {}, "several images\n.*env.frame_stack"),
        (np.zeros((12, 12, 3)), {"high": np.inf, "images": "channels_last"}, "no bounds"),
        (np.zeros((12, 12, 2), np.uint8), {"grey": True}, "2 channels"),
    ],
)
def test_an_ambiguous_image_is_named(value, options, message):
    with pytest.raises(OneiroError, match=message):
        read(value, **options)


@both_libraries
@pytest.mark.parametrize("size", [(8, 9), (9, 8), (24, 20)])
def test_resizing_averages_the_area_of_each_pixel(size, xp):
    enlarged = PICTURE.repeat(size[0], 0).repeat(size[1], 1)
    expected = enlarged.reshape(size[0], 12, size[1], 18, 3).mean((1, 3))
    np.testing.assert_allclose(read(PICTURE, xp=xp, resize=size), expected, atol=0.501)


@both_libraries
@pytest.mark.parametrize("value", [PICTURE, np.dstack([PICTURE, PICTURE[..., 0]])], ids=["rgb", "rgba"])
def test_grey_is_luma(value, xp):
    np.testing.assert_allclose(read(value, xp=xp, grey=True), PICTURE @ [[0.299], [0.587], [0.114]], atol=0.501)


def test_rendered_pixels_need_no_display_and_stack_along_channels(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    rows = rollout(None, length=1, id="CartPole-v1", pixels=True, resize=(40, 60), frame_stack=2, action_repeat=4)
    env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
    env.reset(seed=int(SEEDS[0]))
    frames = [env.render()]
    for _ in range(4):
        env.step(rows.prev_action["action"][1, 0])
    frames.append(env.render())
    expected = np.dstack(frames).reshape(40, 10, 60, 10, 6).mean((1, 3))
    np.testing.assert_allclose(rows.obs["obs"][1, 0], expected, atol=0.501)
    assert abs(expected[..., :3] - expected[..., 3:]).max() > 10


def test_pixels_need_an_environment_that_renders():
    with pytest.raises(OneiroError, match='render_mode="rgb_array"'):
        rollout(Counter, pixels=True)

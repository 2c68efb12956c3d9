import jax.numpy as jnp
import numpy as np
import pytest

import oneiro
from oneiro.envs.games.canvas import Canvas


@pytest.mark.parametrize("size", [16, 25, 64])
def test_shapes_cover_their_true_area_at_any_size(size):
    canvas = Canvas(size, cells=16)
    cell = (size / 16) ** 2
    assert float(canvas.disc(7.3, 5, 3).sum()) / cell == pytest.approx(9 * np.pi, rel=0.02)
    assert float(canvas.box(7, 5, 5, 3).sum()) / cell == pytest.approx(15, rel=0.03)
    assert float(canvas.tiles(jnp.eye(3), top=2, width=2, gap=0.5).sum()) / cell == pytest.approx(3 * 1.5 * 0.5)


@pytest.mark.parametrize("game", ["Catch-v0", "Bricks-v0", "KeyDoor-v0"])
@pytest.mark.parametrize("size", [16, 64])
def test_games_are_drawn_at_the_size_asked(game, size):
    picture, _ = oneiro.make_env(f"compiled:{game}", size=size).reset(seed=0)
    assert (picture.shape, picture.dtype) == ((size, size, 3), np.uint8)


@pytest.mark.parametrize("size", [15, 65, 32.5, "32"])
def test_another_size_is_refused(size):
    with pytest.raises(oneiro.OneiroError, match="16 to 64"):
        oneiro.make_env("compiled:Catch-v0", size=size)

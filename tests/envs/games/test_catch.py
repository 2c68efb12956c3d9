import jax.numpy as jnp
import pytest

from oneiro.envs.games.canvas import GOLD, TEAL
from oneiro.envs.games.catch import Catch, Scene
from tests.envs.games.playing import at_random, play, where_is


def test_following_the_ball_always_catches_it_after_thirteen_steps():
    returns, lengths = play(Catch(), lambda s, _: 1 + jnp.sign(s.ball_x - s.paddle_x), 20)
    assert set(returns) == {1}
    assert set(lengths) == {13}


@pytest.mark.parametrize("action", [0, 1, 2, None])
def test_constant_and_random_policies_catch_a_quarter_at_most(action):
    returns, _ = play(Catch(), at_random(Catch()) if action is None else lambda *_: action, 13)
    assert 0.1 < returns.mean() <= 0.25


def test_the_picture_shows_where_ball_and_paddle_are():
    picture = Catch(64).observe(Scene(3, 6, 10))
    assert where_is(picture, GOLD) == pytest.approx((23.5, 13.5), abs=0.5)
    assert where_is(picture, TEAL) == pytest.approx((61, 41.5), abs=0.5)

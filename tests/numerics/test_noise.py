import jax
import numpy as np
import pytest

from oneiro.numerics.noise import drawn_class


@pytest.mark.parametrize("classes", [1, 5, 32, 33, 1000])
def test_a_drawn_class_is_the_one_whose_interval_holds_the_number(classes):
    random = np.random.default_rng(classes)
    logits, uniform = 3 * random.normal(size=(4, 200, classes)), random.random((4, 200))
    chances = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    drawn = np.asarray(jax.jit(drawn_class)(logits, uniform))[..., None]
    end, chance = (np.take_along_axis(x, drawn, -1)[..., 0] for x in (chances.cumsum(-1), chances))
    assert (end - chance - 1e-5 <= uniform).all() and (uniform <= end + 1e-5).all()


@pytest.mark.parametrize("uniform", [0.0, 0.5, np.nextafter(np.float32(1), np.float32(0)), 1.0])
def test_an_impossible_class_is_never_drawn(uniform):
    random = np.random.default_rng(0)
    possible = random.random((500, 100)) < 0.05
    possible[:, 50] = True
    logits = np.where(possible, random.normal(size=possible.shape), -np.inf)
    drawn = np.asarray(jax.jit(drawn_class)(logits, np.full(500, uniform, np.float32)))
    assert possible[np.arange(500), drawn].all()

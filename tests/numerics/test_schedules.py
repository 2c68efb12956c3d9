import jax.numpy as jnp
import pytest

from oneiro.numerics.schedules import Schedule, value_at


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (3.0, [3, 3, 3, 3]),
        (Schedule(8), [8, 6, 4, 0]),
        (Schedule(1, 5), [1, 2, 3, 5]),
        (Schedule(16, 1, "exponential"), [16, 8, 4, 1]),
        (Schedule(2, 0, "cosine"), [2, 1 + 0.5**0.5, 1, 0]),
        (Schedule(4, 1, warmup=0.5), [0, 2, 4, 1]),
    ],
)
def test_values_along_the_horizon(setting, expected):
    found = [float(value_at(setting, jnp.float32(progress))) for progress in (0, 0.25, 0.5, 1)]
    assert found == pytest.approx(expected, abs=1e-5)


def test_an_exponential_schedule_cannot_reach_zero():
    with pytest.raises(ValueError, match="above 0"):
        Schedule(1, 0, "exponential")

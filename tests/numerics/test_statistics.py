import pytest

from oneiro.numerics.statistics import mean_interval


def test_interval_uses_students_t():
    margin = 2.776 * 2.5**0.5 / 5**0.5  # The table's t for four degrees of freedom.
    assert mean_interval([1, 2, 3, 4, 5]) == pytest.approx((3 - margin, 3 + margin), abs=1e-3)
    assert mean_interval([7.0, 7.0]) == (7, 7)
    assert mean_interval([7.0]) is None

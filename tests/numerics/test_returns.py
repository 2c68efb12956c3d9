import numpy as np
import pytest

from oneiro.numerics.returns import discounted_returns, lambda_returns


@pytest.mark.parametrize(("terminal", "expected"), [(True, [1.8932, 1.31, 0.5]), (False, [2.12648, 1.634, 0.95])])
def test_advantages_of_a_worked_example(terminal, expected):
    reward, value = np.array([[0.0], [1], [1], [1]]), np.full((4, 1), 0.5)
    last = np.array([[False], [False], [False], [True]])
    targets = lambda_returns(reward, value, last, last & terminal, discount=0.9, trace_decay=0.8)
    assert np.ravel(targets - 0.5) == pytest.approx(expected, abs=1e-5)


def test_targets_equal_the_discounted_sum_of_td_errors_within_each_episode():
    rng = np.random.default_rng(0)
    reward, value = rng.normal(size=(2, 30, 8)).astype(np.float32)
    last = rng.random((30, 8)) < 0.2
    terminal = last & (rng.random((30, 8)) < 0.5)
    targets = lambda_returns(reward, value, last, terminal, discount=0.9, trace_decay=0.7)
    for start, lane in np.ndindex(29, 8):
        expected = value[start, lane]
        for row in range(start + 1, 30):
            error = reward[row, lane] + (0 if terminal[row, lane] else 0.9 * value[row, lane]) - value[row - 1, lane]
            expected += 0.63 ** (row - start - 1) * error
            if last[row, lane]:
                break
        assert float(np.asarray(targets)[start, lane]) == pytest.approx(expected, abs=1e-4)


def test_each_rows_own_discount_and_trace_apply_on_arriving_there():
    rng = np.random.default_rng(0)
    reward, value, continuation, trace = rng.random((4, 6, 3)).astype(np.float32)
    expected = value.copy()
    for row in range(5, 0, -1):
        later = (1 - trace[row]) * value[row] + trace[row] * expected[row]
        expected[row - 1] = reward[row] + continuation[row] * later
    np.testing.assert_allclose(discounted_returns(reward, value, continuation, trace), expected[:-1], rtol=1e-5)

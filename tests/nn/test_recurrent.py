import jax
import numpy as np
import pytest

from oneiro.nn.recurrent import CELLS


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gru(state, given, own):
    (r, z, n), (own_r, own_z, own_n) = np.split(given, 3), np.split(own(state), 3)
    keep = sigmoid(z + own_z)
    return keep * state + (1 - keep) * np.tanh(n + sigmoid(r + own_r) * own_n)


def lstm(state, given, own):
    output, cell = np.split(state, 2)
    i, f, g, o = np.split(given + own(output), 4)
    cell = sigmoid(f + 1) * cell + sigmoid(i) * np.tanh(g)
    return np.concatenate([sigmoid(o) * np.tanh(cell), cell])


@pytest.mark.parametrize("equations", [gru, lstm])
def test_a_cell_follows_its_equations_and_forgets_where_an_episode_begins(equations):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: CELLS[equations.__name__](3, 4, key=jax.random.key(0)))
    cell = jax.tree.map(lambda x: rng.normal(size=x.shape).astype(np.float32), shapes)
    start, x = rng.normal(size=cell.initial(2).shape), rng.normal(size=(5, 2, 3))
    first = np.arange(5)[:, None] == [2, 0]
    final, outputs = jax.jit(type(cell).unroll)(cell, start, x, first)
    for lane, state in enumerate(start):
        for row in range(5):
            given = x[row, lane] @ cell.inputs.weight + cell.inputs.bias
            state = equations(state * ~first[row, lane], given, cell.recurrent)
            np.testing.assert_allclose(outputs[row, lane], state[:4], atol=1e-5)
        np.testing.assert_allclose(final[lane], state, atol=1e-5)

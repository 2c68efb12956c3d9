import jax
import numpy as np
import pytest
from scipy import special

from oneiro.numerics.symlog import TwoHot, symexp, symexp_bins, symlog, two_hot
from tests.algorithms import dreamer_oracle as oracle

VALUES = np.float32([-1e12, -4e8, -321.5, -1, -1e-3, 0, 0.05, 1, oracle.BINS[140], 77, 3e6, 4.8e8, 1e12])
LOGITS = np.random.default_rng(0).normal(size=(len(VALUES), 255)).astype(np.float32)
encode = jax.jit(lambda values: two_hot(values, 255))
mean = jax.jit(lambda logits: TwoHot(logits).mean())


def test_symlog_is_a_signed_logarithm_and_symexp_undoes_it():
    squashed, restored = jax.jit(lambda x: (symlog(x), symexp(symlog(x))))(VALUES)
    np.testing.assert_allclose(squashed, oracle.symlog(VALUES.astype(float)), rtol=1e-6)
    np.testing.assert_allclose(restored, VALUES, rtol=1e-5)


def test_bins_are_even_in_symlog_space_and_mirror_exactly():
    bins = symexp_bins(255)
    np.testing.assert_allclose(bins, oracle.symexp(np.linspace(-20, 20, 255)), rtol=1e-6, atol=1e-12)
    assert np.array_equal(bins, -bins[::-1])


def test_a_target_of_one_is_shared_by_bins_131_and_132_and_decodes_to_one():
    weights = np.asarray(encode(np.ones_like(VALUES)))
    assert np.flatnonzero(weights[0]).tolist() == [131, 132]
    assert weights[0, 131:133] == pytest.approx([0.61733, 0.38267], abs=1e-5)
    assert symexp_bins(255)[131:133] == pytest.approx([0.87746, 1.19768], abs=1e-5)
    np.testing.assert_allclose(mean(np.log(weights + 1e-30)), 1, rtol=1e-6)


def test_targets_are_interpolated_in_raw_space_and_those_out_of_range_go_to_the_end_bins():
    np.testing.assert_allclose(encode(VALUES), oracle.two_hot(VALUES.astype(float)), atol=2e-6)


def test_the_mean_is_taken_in_raw_space():
    logits = LOGITS - np.float32(((np.arange(255) - np.linspace(10, 240, len(VALUES))[:, None]) / 8) ** 2)
    np.testing.assert_allclose(mean(logits), oracle.prediction(logits.astype(float)), rtol=1e-5)


def test_a_symmetric_distribution_has_a_mean_of_exactly_zero():
    assert not np.any([mean(np.zeros_like(LOGITS)), mean(LOGITS + LOGITS[:, ::-1])])


def test_cross_entropies_add_up_over_targets_and_send_them_no_gradient():
    def loss(logits, targets):
        each = TwoHot(logits).cross_entropy(*targets)
        return each.sum(), each

    targets = (VALUES, VALUES[::-1])
    (of_logits, of_targets), found = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(LOGITS, targets)
    np.testing.assert_allclose(found, sum(oracle.cross_entropy(LOGITS, target) for target in targets), rtol=1e-5)
    expected = sum(special.softmax(LOGITS, -1) - oracle.two_hot(target) for target in targets)
    np.testing.assert_allclose(of_logits, expected, atol=1e-5)
    assert not np.any(of_targets)

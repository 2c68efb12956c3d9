import numpy as np
import pytest
from scipy.special import softmax

from oneiro.numerics.linear_probe import best_probe, fit


def test_a_fit_is_at_the_minimum_of_its_penalised_loss_whatever_the_features_scales():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=200)
    plain = random.normal(size=(200, 6)) @ random.normal(size=(6, 6)) + labels[:, None]
    features = plain * 10.0 ** np.arange(-3, 3) + 5
    weight, bias = fit(features, labels, 3, 0.01)
    errors = softmax(features @ weight + bias, 1) - np.eye(3)[labels]
    standard = (features - features.mean(0)) / features.std(0)
    gradient = standard.T @ errors / 200 + 0.01 * weight * features.std(0)[:, None]
    assert gradient == pytest.approx(0, abs=1e-3)
    assert errors.mean(0) == pytest.approx(0, abs=1e-3)


def test_the_probe_reads_the_features_that_tell_and_not_those_that_can_be_learned_by_heart():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=100)
    telling = np.column_stack([labels + random.normal(0, 0.3, 100), np.ones(100)])
    found = best_probe([random.normal(size=(100, 120)), telling], labels, 2)
    assert found.view == 1
    assert found.classifier(np.array([[0.1, 1], [0.9, 1]])).tolist() == [0, 1]

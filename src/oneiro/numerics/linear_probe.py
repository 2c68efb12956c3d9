"""A linear classifier on fixed features, fitted until it converges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
_CHOOSING_SHARE, _MOST_ITERATIONS = 0.2, 200


class Classifier(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features @ self.weight + self.bias).argmax(1)


class Probe(NamedTuple):
    classifier: Classifier
    view: int
    """Which of the sets of features it reads."""
    penalty: float


def best_probe(views: Sequence[np.ndarray], labels: np.ndarray, classes: int) -> Probe:
    """Choose one set of features and a penalty on a fifth of the examples, and then fit all of them."""
    order = np.random.default_rng(0).permutation(len(labels))
    choosing, fitting = np.split(order, [max(1, round(_CHOOSING_SHARE * len(labels)))])

    def correct(choice: tuple[int, float]) -> int:
        features = views[choice[0]]
        return (
            fit(features[fitting], labels[fitting], classes, choice[1])(features[choosing]) == labels[choosing]
        ).sum()

    view, penalty = max(((view, penalty) for view in range(len(views)) for penalty in PENALTIES), key=correct)
    return Probe(fit(views[view], labels, classes, penalty), view, penalty)


def fit(features: np.ndarray, labels: np.ndarray, classes: int, penalty: float) -> Classifier:
    """Minimise the mean cross-entropy plus `penalty` / 2 times the squared weights of the standardised features."""
    features = features.astype(float)
    mean, deviation = features.mean(0), features.std(0) + 1e-6
    standard = (features - mean) / deviation
    # L-BFGS works along the principal axes, each scaled by about its curvature. The minimum is the same, but nearer.
    variances, axes = np.linalg.eigh(standard.T @ standard / len(labels))
    scales = (np.maximum(variances, 0) / classes + penalty) ** -0.5
    inputs = np.column_stack([standard @ axes * scales, np.ones(len(labels))])
    penalties, answers = np.append(penalty * scales**2, 0)[:, None], labels[:, None] == np.arange(classes)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weight = flat.reshape(-1, classes)
        logs = log_softmax(inputs @ weight, 1)
        gradient = inputs.T @ (np.exp(logs) - answers) / len(labels) + penalties * weight
        return (penalties * weight**2).sum() / 2 - logs[answers].mean(), gradient.ravel()

    options = {"maxiter": _MOST_ITERATIONS, "gtol": 1e-4}
    found = minimize(loss, np.zeros(penalties.size * classes), jac=True, method="L-BFGS-B", options=options).x
    found = found.reshape(-1, classes)
    weight = axes * scales @ found[:-1] / deviation[:, None]
    return Classifier(weight, found[-1] - mean @ weight)

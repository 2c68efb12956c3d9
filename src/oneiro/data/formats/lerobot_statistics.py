"""The statistics by which LeRobot normalises each feature, gathered in bounded memory."""

from typing import Any

import numpy as np

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_SAMPLE_VALUES = 2**18
_PIXELS_A_SIDE = 64


class Statistics:
    """Of each place along the last axis. Quantiles come from a seeded sample once there are too many values."""

    def __init__(self, *, is_camera: bool) -> None:
        self._is_camera, self._random = is_camera, np.random.default_rng(0)
        self._rows = self._count = 0
        self._mean: Any = 0.0
        self._squares: Any = 0.0
        self._low: Any = np.inf
        self._high: Any = -np.inf
        self._sample: list[np.ndarray] = []
        self._sampled, self._chance = 0, 1.0

    def add(self, rows: np.ndarray) -> None:
        self._rows += len(rows)
        if self._is_camera:
            stride = max(1, min(rows.shape[1:3]) // _PIXELS_A_SIDE)
            rows = rows[:, ::stride, ::stride] / 255
        values = rows.reshape(-1, rows.shape[-1] if rows.ndim > 1 else 1)
        across = np.ascontiguousarray(values.T, float)  # NumPy reduces a long last axis many times faster.
        shift, share = across.mean(1) - self._mean, len(values) / (self._count + len(values))
        self._squares = self._squares + len(values) * across.var(1) + self._count * share * shift**2
        self._mean = self._mean + share * shift
        self._count += len(values)
        self._low, self._high = np.minimum(self._low, across.min(1)), np.maximum(self._high, across.max(1))
        self._sample.append(self._thinned(across, self._chance))
        self._sampled += self._sample[-1].shape[1]
        while self._sampled > max(256, _SAMPLE_VALUES // len(across)):
            self._sample = [self._thinned(np.concatenate(self._sample, 1), 0.5)]
            self._sampled, self._chance = self._sample[0].shape[1], self._chance / 2

    def result(self) -> dict[str, list[Any]]:
        found = {"min": self._low, "max": self._high, "mean": self._mean, "std": np.sqrt(self._squares / self._count)}
        found |= zip(
            _QUANTILES, np.quantile(np.concatenate(self._sample, 1), list(_QUANTILES.values()), 1), strict=True
        )
        shape = (-1, 1, 1) if self._is_camera else (-1,)
        return {name: values.reshape(shape).tolist() for name, values in found.items()} | {"count": [self._rows]}

    def _thinned(self, across: np.ndarray, chance: float) -> np.ndarray:
        return across if chance == 1 else across[:, self._random.random(across.shape[1]) < chance]

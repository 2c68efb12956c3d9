"""From rows to the keys of their cells."""

from collections.abc import Collection

import numpy as np

from oneiro.core.archive import Cells
from oneiro.core.errors import OneiroError, suggest
from oneiro.core.spec import Field, Spec
from oneiro.core.step import Step
from oneiro.envs.images import LUMA, averager

_FURTHEST_BUCKET = 2.0**62


class CellKeys:
    """Hashes each row's buckets to 64 bits."""

    def __init__(self, cells: Cells, spec: Spec, signals: Collection[str]) -> None:
        for name in cells.signals:
            if name not in signals:
                fix = suggest(name, signals, "" if signals else "declare it under env.task.signals")
                raise OneiroError(f"algo.cells.signals names the unknown signal {name}", fix)
        self._cells, self._spec = cells, spec.public
        self._averagers = {
            field.key: tuple(map(averager, field.shape[:2], cells.size)) for field in spec.obs if field.kind == "image"
        }
        self._factors = np.zeros(0, np.uint64)

    def __call__(self, rows: Step) -> np.ndarray:
        """Return keys with the shape of `rows.first`."""
        count = rows.first.size
        if self._cells.signals:
            parts = [rows.extras[f"signal/{name}"] / width for name, width in sorted(self._cells.signals.items())]
        else:
            frame = self._spec.newest_frame(rows.obs)
            parts = [self._scaled(field, frame[field.key]) for field in self._spec.obs]
        scaled = np.concatenate([part.reshape(count, -1) for part in parts], 1, dtype=np.float64)
        buckets = np.floor(np.clip(scaled, -_FURTHEST_BUCKET, _FURTHEST_BUCKET)).astype(np.int64)
        if not len(self._factors):
            self._factors = np.random.SeedSequence(0).generate_state(buckets.shape[1], np.uint64) | np.uint64(1)
        return (buckets.view(np.uint64) @ self._factors).reshape(rows.first.shape)

    def _scaled(self, field: Field, values: np.ndarray) -> np.ndarray:
        """Return numbers whose whole parts are buckets."""
        if field.kind != "image":
            return values / self._cells.bucket if field.kind == "continuous" else values
        channels, (down, across) = values.shape[-1], self._averagers[field.key]
        grey = values @ LUMA if channels == 3 else values[..., 0] if channels == 1 else values.mean(-1)
        # The half keeps a flat colour on the edge of a shade from being split by rounding.
        return (down @ grey.astype(np.float32) @ across.T + 0.5) * (self._cells.shades / 256)

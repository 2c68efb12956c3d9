"""The CSV file that bsuite's analysis reads, written from a run's training episodes."""

import csv
from pathlib import Path
from typing import Any

from oneiro.core.step import Step

PREFIX, _BEST = "bsuite/", "best_episode"
"""Reports of bsuite's counters begin with the prefix. All are sums over episodes, but for one maximum."""
_LOGGED = {tenths * 10**power / 10 for power in range(6) for tenths in (10, 12, 14, 17, 20, 25, *range(30, 100, 10))}


class EpisodeLog:
    """Counts the episodes of all lanes in the order that they end, as if one environment had played them.

    All that it knows is in `memory`, which checkpoints hold, so a resume takes the file back with the run.
    """

    def __init__(self, folder: Path, setting: str, budget: int, memory: dict[str, Any]) -> None:
        self._path, self._budget = folder / f"bsuite_id_-_{setting.replace('/', '-')}.csv", budget
        self._totals = memory.setdefault("totals", {"steps": 0, "episode": 0, "total_return": 0.0})
        self._rows = memory.setdefault("rows", [])
        self._write()

    def __call__(self, step: Step) -> None:
        totals, extras = self._totals, step.extras
        for lane in step.last.nonzero()[0][: self._budget - totals["episode"]]:
            length, score = int(extras["elapsed"][lane]), float(extras["score"][lane])
            totals["steps"] += length
            totals["episode"] += 1
            totals["total_return"] += score
            totals |= {"episode_len": length, "episode_return": score}
            for key in (key for key in extras if key.startswith(PREFIX)):
                name, value = key.removeprefix(PREFIX), float(extras[key][lane])
                before = totals.get(name, 0.0)
                totals[name] = max(before, value) if name == _BEST else before + value
            if totals["episode"] in _LOGGED:
                self._rows.append(dict(totals))
                self._write()

    def _write(self) -> None:
        if not self._rows:  # bsuite cannot read a file without rows.
            self._path.unlink(missing_ok=True)
            return
        self._path.parent.mkdir(exist_ok=True)
        draft = self._path.with_suffix(".partial")
        draft.unlink(missing_ok=True)
        with draft.open("x", newline="") as file:
            writer = csv.DictWriter(file, self._rows[0])
            writer.writeheader()
            writer.writerows(self._rows)
        draft.replace(self._path)

"""What others have measured: the scores that normalise a task, and published results. They are in `published/`."""

import csv
import functools
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oneiro.core.errors import OneiroError
from oneiro.reports.protocols import Protocol

_FOLDER = Path(__file__).parent / "published"
_SCALES = {"atari": "human-normalised", "dmlab": "human-normalised", "procgen": "normalised", "dmc": "normalised"}


@dataclass(frozen=True)
class Scale:
    name: str
    source: str
    low: float
    high: float

    def __call__(self, score: Any) -> Any:
        return (score - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Published:
    """A result on one task, or the mean and median of a study's normalised results on several."""

    method: str
    steps: int
    mean: float
    median: float | None
    deviation: float | None
    seeds: int | None
    protocol: str
    source: str


def read_bounds(path: Path) -> dict[str, tuple[float, float]]:
    fix = "write the line env,low,high and then one such line for each environment, with high above low"
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            bounds = {row["env"]: (float(row["low"]), float(row["high"])) for row in csv.DictReader(file)}
    except OSError as error:
        raise OneiroError(f"cannot read {path}: {error.strerror}", "check the path") from None
    except (KeyError, TypeError, ValueError, csv.Error):
        raise OneiroError(f"{path} is not a table of bounds", fix) from None
    wrong = [env for env, (low, high) in bounds.items() if not 0 < high - low < math.inf]
    if wrong or not bounds:
        raise OneiroError(f"{path} has no usable bounds{f' for {wrong[0]}' if wrong else ''}", fix)
    return bounds


def scale_of(protocol: Protocol, own: Mapping[str, tuple[float, float]]) -> Scale | None:
    if protocol.env in own:
        return Scale("normalised", "your bounds", *own[str(protocol.env)])
    suite = (protocol.env or "").partition(":")[0]
    if suite not in _SCALES or not _is_usual(protocol):
        return None
    if suite == "dmc":
        return Scale(_SCALES[suite], "0 and 1,000, the limits of a return", 0, 1000)
    if (bounds := _shipped_bounds().get(str(protocol.env))) and (
        suite != "procgen" or _rules(protocol, ()) == {"hard"}
    ):
        return Scale(_SCALES[suite], "danijar/dreamerv3 baselines.yaml", *bounds)
    return None


def published_on(protocol: Protocol, pixels: Collection[bool], steps: float) -> list[Published]:
    """Return each study's result under the same rules, at its budget nearest to `steps`."""
    results = []
    for study, rows in _results(protocol, pixels).items():
        row = rows[_nearest(rows, steps)]
        version = f"on {row['env']}; " * (row["env"] != protocol.env)
        spread, seeds = (kind(row[key]) if row[key] else None for kind, key in ((float, "deviation"), (int, "seeds")))
        results.append(_published(study, version, int(row["steps"]), float(row["mean"]), None, spread, seeds))
    return results


def published_over(tasks: Sequence[tuple[Protocol, Scale]], pixels: Collection[bool], steps: float) -> list[Published]:
    """Aggregate each study that has all of these tasks, over just these."""
    each, results = [_results(protocol, pixels) for protocol, _ in tasks], []
    for study in each[0]:
        if budgets := set.intersection(*(set(found.get(study, ())) for found in each)):
            budget = _nearest(budgets, steps)
            means = [scale(float(found[study][budget]["mean"])) for found, (_, scale) in zip(each, tasks, strict=True)]
            results.append(_published(study, "", budget, statistics.fmean(means), statistics.median(means), None, None))
    return results


def _published(study: str, prefix: str, *numbers: Any) -> Published:
    about = _studies()[study]
    protocol = prefix + "; ".join(filter(None, [about["rules"], about["measured"]]))
    return Published(about["method"], *numbers, protocol, about["source"])  # type: ignore[call-arg]


def _results(protocol: Protocol, pixels: Collection[bool]) -> dict[str, dict[int, dict[str, str]]]:
    if not _is_usual(protocol):
        return {}
    rules, results = _rules(protocol, pixels), defaultdict[str, dict[int, dict[str, str]]](dict)
    for row in _scores().get(_unversioned(protocol.env or ""), ()):
        if _studies()[row["study"]]["rules"] in rules:
            results[row["study"]][int(row["steps"])] = row
    return results


def _is_usual(protocol: Protocol) -> bool:
    """Whether the score is a return of whole episodes, which is what others report."""
    altered = ("time_limit", "task.success", "task.failure", "task.timeout", "task.levels", "kwargs.max_frames")
    return protocol.metric == "mean_return" and not any(key.startswith(altered) for key in protocol.rules)


def _rules(protocol: Protocol, pixels: Collection[bool]) -> set[str]:
    """Name the variant of a problem in the words of studies.csv."""
    suite, colon, _ = (protocol.env or "").partition(":")
    kwargs = {key.removeprefix("kwargs."): x for key, x in protocol.rules.items() if key.startswith("kwargs.")}
    if suite == "atari":
        sticky = kwargs.get("sticky", kwargs.get("protocol") != "100k")
        return {"sticky actions" if sticky else "no sticky actions"}
    if suite == "dmc":
        return {"from pixels" if sees else "from state" for sees in pixels}
    if suite == "procgen":
        return {str(kwargs.get("difficulty", "hard"))}
    return set() if kwargs and not colon else {""}  # A Gymnasium id with arguments may be any other problem.


def _nearest(budgets: Collection[int], steps: float) -> int:
    return min(budgets, key=lambda budget: abs(math.log(budget / max(steps, 1))))


def _unversioned(env: str) -> str:
    return re.sub(r"-v\d+$", "", env)


def _table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((_FOLDER / name).read_text(encoding="utf-8").splitlines()))


@functools.cache
def _shipped_bounds() -> dict[str, tuple[float, float]]:
    return read_bounds(_FOLDER / "bounds.csv")


@functools.cache
def _studies() -> dict[str, dict[str, str]]:
    return {row["study"]: row for row in _table("studies.csv")}


@functools.cache
def _scores() -> dict[str, list[dict[str, str]]]:
    by_env = defaultdict(list)
    for row in _table("scores.csv"):
        by_env[_unversioned(row["env"])].append(row)
    return by_env

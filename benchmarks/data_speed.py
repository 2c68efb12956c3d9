"""Measure reading and batching."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from harness.cases import Benchmark, Figures, Side
from harness.command import main
from harness.recordings import write
from harness.tables import Rounds, cell, milliseconds, table, with_range
from processes import ONEIRO, run

import oneiro
from oneiro.core.interfaces import WindowPlan

FORMATS, UPDATES = ("oneiro", "minari", "lerobot"), {"small": 60, "1m": 16}
FRAME = (64, 64, 3)


def seconds_to_describe(path: str) -> float:
    results = [run(ONEIRO, "data", "info", path, "--json") for _ in range(3)]
    assert json.loads(results[0].output)["episodes"] == 10_000
    return statistics.median(result.seconds for result in results)


def share_spent_waiting(path: str, out: Path, preset: str, updates: int) -> tuple[float, float]:
    """Return an update's seconds, and the share of them in which the trainer waits for its batch."""
    from oneiro.runs.feed import Feed

    draw, spans = Feed.draw, []

    def timed(feed: Feed, plan: WindowPlan | None = None) -> object:
        start = time.perf_counter()
        rows = draw(feed, plan)
        spans.append((start, time.perf_counter()))
        return rows

    Feed.draw = timed
    oneiro.train("dreamer-v3", data={"path": path, "validation": 0}, steps=updates, algo={"preset": preset}, out=out)
    Feed.draw = draw
    starts, ends = np.array(spans[2:]).T
    return np.diff(starts).mean(), (ends - starts).mean() / np.diff(starts).mean()


def peak_megabytes(path: str, out: Path) -> float:
    """Decode and train in a fresh process. Pages of files are left out, since the system can drop them."""
    command = [ONEIRO, "train", "dreamer-v3", f"data={path}", "steps=100", "--out", out]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        watched, peak = psutil.Process(child.pid), 0
        while child.poll() is None:
            memory = watched.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
    if child.returncode:
        sys.exit(f"training on {path} failed")
    return peak / 1e6


def describing(scratch: Path) -> Figures:
    many = write(scratch / FORMATS[0], 10_000, 20, (4,))
    for to in FORMATS[1:]:
        run(ONEIRO, "data", "convert", many, "--format", to, "--out", str(scratch / to))
    return {f"{name}/seconds": seconds_to_describe(str(scratch / name)) for name in FORMATS}


def memory(scratch: Path) -> Figures:
    paths = {name: write(scratch / name, count, 99, FRAME) for name, count in (("small", 100), ("large", 1000))}
    peak_megabytes(paths["small"], scratch / "compiles")
    for cached in (scratch / "cache" / "oneiro" / "datasets").glob("*/index.json"):
        cached.unlink()
    return {f"{name}/megabytes": peak_megabytes(path, Path(f"{path}-run")) for name, path in paths.items()}


def waiting(scratch: Path) -> Figures:
    path, figures = write(scratch / "large", 1000, 99, FRAME), {}
    for preset, updates in UPDATES.items():
        seconds, share = share_spent_waiting(path, scratch / preset, preset, updates)
        figures |= {f"{preset}/seconds": seconds, f"{preset}/waiting": share}
    return figures


def in_scratch(measure: Callable[[Path], Figures]) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        return measure(Path(scratch))


def report(results: dict[str, Rounds]) -> Iterator[str]:
    rows = []
    if rounds := results.get("describing"):
        for name in FORMATS:
            seconds = cell(rounds("oneiro", f"{name}/seconds"), ".2f", " s")
            rows.append([f"`oneiro data info`, 10,000 episodes as {name}", seconds])
    if rounds := results.get("memory"):
        small, large = (rounds("oneiro", f"{name}/megabytes") for name in ("small", "large"))
        sizes = f"{cell(small)} and {cell(large)} MB: {with_range(large / small)}"
        rows.append(["Peak memory, decoding and training on 10,000 and on 100,000 frames", sizes])
    if rounds := results.get("waiting"):
        for preset in UPDATES:
            share, seconds = (rounds("oneiro", f"{preset}/{name}") for name in ("waiting", "seconds"))
            label = f"Waiting for a batch of 64 × 64 frames, `{preset}`"
            rows.append([label, f"{cell(share, '.2%')} of {milliseconds(seconds)}"])
    yield table(["Measure", "Result"], rows)


BENCHMARK = Benchmark(
    {each.__name__: {"oneiro": Side(partial(in_scratch, each))} for each in (describing, memory, waiting)},
    report,
    rounds=1,
)

if __name__ == "__main__":
    main(__file__)

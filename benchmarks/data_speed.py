"""Measure reading and batching, and print the table in docs/performance.md. Keep the machine quiet."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from processes import ONEIRO, run

import oneiro
from oneiro.data.formats.own import Writer
from oneiro.data.reading import About


def write(path: Path, episodes: int, steps: int, shape: tuple[int, ...]) -> str:
    writer, random = Writer(path, About("oneiro")), np.random.default_rng(0)
    for _ in range(episodes):
        obs = random.integers(16, size=(steps + 1, *shape), dtype=np.uint8 if len(shape) == 3 else np.int32)
        writer.append(oneiro.Episode({"obs": obs}, random.integers(3, size=steps), random.random(steps), True))
    return str(path)


def seconds_to_describe(path: str) -> float:
    results = [run(ONEIRO, "data", "info", path, "--json") for _ in range(3)]
    assert json.loads(results[0].output)["episodes"] == 10_000
    return statistics.median(result.seconds for result in results)


def share_spent_waiting(path: str, out: Path, preset: str, updates: int) -> tuple[float, float]:
    """Return an update's seconds, and the share of them in which the trainer waits for its batch."""
    from oneiro.runs.feed import Feed

    draw, spans = Feed.draw, []

    def timed(feed: Feed) -> object:
        start = time.perf_counter()
        rows = draw(feed)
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


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        print("| Measure | Result |\n| --- | --- |")
        many = write(scratch / "oneiro", 10_000, 20, (4,))
        for to in ("oneiro", "minari", "lerobot"):
            if to != "oneiro":
                run(ONEIRO, "data", "convert", many, "--to", to, "--out", str(scratch / to))
            print(f"| `oneiro data info`, 10,000 episodes as {to} | {seconds_to_describe(str(scratch / to)):.2f} s |")

        small, large = (write(scratch / f"pixels-{count}", count, 99, (64, 64, 3)) for count in (100, 1000))
        peak_megabytes(small, scratch / "compiles")
        for cached in (scratch / "cache" / "oneiro" / "datasets").glob("*/index.json"):
            cached.unlink()
        peaks = [peak_megabytes(path, Path(f"{path}-run")) for path in (small, large)]
        sizes = f"{peaks[0]:,.0f} and {peaks[1]:,.0f} MB: {peaks[1] / peaks[0]:.2f}×"
        print(f"| Peak memory, decoding and training on 10,000 and on 100,000 frames | {sizes} |")
        for preset, updates in (("small", 60), ("1m", 16)):
            seconds, share = share_spent_waiting(large, scratch / preset, preset, updates)
            print(f"| Waiting for a batch of 64 × 64 frames, `{preset}` | {share:.2%} of {1000 * seconds:,.0f} ms |")


if __name__ == "__main__":
    main()

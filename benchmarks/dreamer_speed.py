"""Measure DreamerV3 beside sheeprl's and print its table in docs/performance.md. Keep the machine quiet.

Every measurement is a fresh process. Rounds alternate between the libraries, and each figure is the median over rounds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from processes import HERE, ONEIRO, peer_python, run

# From pixels, torch.compile had not finished after seven minutes of processor time.
PEERS = {"state": ("sheeprl", "sheeprl-compiled"), "pixels": ("sheeprl",)}


def update(python: str, library: str, kind: str) -> dict[str, float]:
    return json.loads(run(python, str(HERE / "dreamer_update.py"), library, kind).output.splitlines()[-1])


def seconds_to_first_update(*recipe: str) -> float:
    """Time a command until it logs its first loss, which is after a whole advance of updates."""
    with tempfile.TemporaryDirectory() as scratch:
        log, start = Path(scratch, "run", "metrics.jsonl"), time.perf_counter()
        with subprocess.Popen([ONEIRO, "train", *recipe, "--out", log.parent], stderr=subprocess.DEVNULL) as process:
            while not (log.exists() and "loss/total" in log.read_text()):
                if process.poll() is not None:
                    sys.exit(f"oneiro train {' '.join(recipe)} failed")
                time.sleep(0.05)
            seconds = time.perf_counter() - start
            process.kill()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path(".sheeprl"), help="sheeprl's environment; made if absent")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    python = peer_python(arguments.peers, "sheeprl.txt")

    rounds = defaultdict(list)
    for _ in range(arguments.rounds):
        for kind in PEERS:
            ours = update(sys.executable, "oneiro", kind)
            figures = {"oneiro": ours["seconds"], "U": ours["U"], "in U": ours["seconds"] / ours["U"]}
            for peer in PEERS[kind]:
                figures[peer] = update(python, peer, kind)["seconds"]
            figures["against"] = min(figures[peer] for peer in PEERS[kind]) / ours["seconds"]
            print(kind, json.dumps(figures), file=sys.stderr, flush=True)
            for name, value in figures.items():
                rounds[kind, name].append(value)

    print("| Input | oneiro | In U | U | sheeprl | With `torch.compile` | Against the faster |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for kind in PEERS:
        columns = (rounds[kind, name] for name in ("oneiro", "U", *PEERS["state"]))
        times = [f"{1000 * statistics.median(seconds):,.0f} ms" if seconds else "" for seconds in columns]
        in_u, against = (
            f"{statistics.median(each):.1f}{unit} ({min(each):.1f} to {max(each):.1f})"
            for each, unit in ((rounds[kind, "in U"], ""), (rounds[kind, "against"], "×"))
        )
        print(f"| {kind} | {' | '.join([times[0], in_u, *times[1:], against])} |")

    print("\n| Command | Seconds to the first logged update, warm cache |\n| --- | --- |")
    for recipe in (["swingup"], ["catch-dreamer"], ["dreamer-v3", "env=dmc:walker-walk", "algo.preset=1m"]):
        seconds = [seconds_to_first_update(*recipe) for _ in range(1 + arguments.rounds)][1:]
        print(f"| `oneiro train {' '.join(recipe)}` | {statistics.median(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
